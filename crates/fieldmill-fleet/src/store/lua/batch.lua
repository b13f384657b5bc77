-- The start of every script about one batch. ARGV[2] is its name and ARGV[3] its generation, or '*' during recovery.
local name = ARGV[2]
local meta = ns .. ':batch:' .. name
if ARGV[3] ~= '*' then
  if redis.call('EXISTS', ns .. ':epoch') == 0 then return redis.error_reply('RECOVERING now') end
  if redis.call('HGET', meta, 'generation') ~= ARGV[3] then return redis.error_reply('GONE batch') end
end
local jobs, leases, checkpoints = meta .. ':jobs', meta .. ':leases', meta .. ':checkpoints'

-- A job's record: its state, its revision, the submit that last saw it, when it finished, and its document's digest.
-- States: U recorded but not confirmed by the broker; Q queued; S, D, F, C finished, as in COUNTS;
-- d and f are D and F whose dead letter was purged.
local RECORD = '>c1I2I4I4c16'
local COUNTS = { S = 'succeeded', D = 'defaulted', F = 'failed', C = 'cancelled', d = 'defaulted', f = 'failed' }

local function set_active(command)
  redis.call(command, ns .. ':active', name)
  redis.call('INCR', ns .. ':changes')
end

local function add_pending(amount)
  local pending = add(meta, 'pending', amount)
  if amount > 0 and pending == amount then set_active('SADD') end
  if pending == 0 and redis.call('HEXISTS', meta, 'untracked') == 0 then set_active('SREM') end
  return pending
end

-- Notes that this revision of a job is in the broker. Gives its submit, or nil if it has finished or been replaced,
-- and whether it has only now become pending, which the caller must add.
local function track(key, revision, digest)
  local record, state, known_revision, submit = redis.call('HGET', jobs, key), nil, 0, 0
  if record then
    state, known_revision, submit = struct.unpack(RECORD, record)
    if revision < known_revision or (revision == known_revision and COUNTS[state]) then return nil, false end
    if revision == known_revision and state == 'Q' then return submit, false end
  end
  if state == 'U' then
    add(meta, 'unconfirmed', -1)
  elseif COUNTS[state] then
    add(meta, COUNTS[state], -1)
    add(meta, 'replayed', 1)
  elseif not state and tonumber(redis.call('HGET', meta, 'untracked') or 0) > 0 then
    add(meta, 'untracked', -1)
  end
  redis.call('HSET', jobs, key, struct.pack(RECORD, 'Q', revision, submit, 0, digest))
  return submit, state ~= 'Q'
end

-- For the job that ARGV[4] to ARGV[6] give: key, revision and digest.
local function track_job()
  local submit, is_new = track(ARGV[4], tonumber(ARGV[5]), ARGV[6])
  if is_new then add_pending(1) end
  return submit
end

-- A lease is '<crashes> <worker> <claim>', or only '<crashes>' while nobody holds it.
local function lease_of(key)
  local crashes, holder = string.match(redis.call('HGET', leases, key) or '0', '^(%d+) ?(.*)$')
  return tonumber(crashes), holder
end

-- ARGV from `first` on are ledger fields and the amounts to add.
local function add_to_ledger(first)
  for i = first, #ARGV, 2 do redis.call('HINCRBY', meta, ARGV[i], ARGV[i + 1]) end
end
