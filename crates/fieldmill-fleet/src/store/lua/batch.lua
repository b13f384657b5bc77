-- The start of every script about one batch. ARGV[2] is its name and ARGV[3] its generation, or '*' during recovery.
local name = ARGV[2]
local meta = ns .. ':batch:' .. name
if ARGV[3] ~= '*' then
  if redis.call('EXISTS', ns .. ':epoch') == 0 then return redis.error_reply('RECOVERING now') end
  if redis.call('HGET', meta, 'generation') ~= ARGV[3] then return redis.error_reply('GONE batch') end
end
local jobs, leases, checkpoints = meta .. ':jobs', meta .. ':leases', meta .. ':checkpoints'
-- This maps a job's key to 'W <provider batch> <reservation>' while its call is in a provider batch, and then to 'A'
-- and the answer.
local deferred = meta .. ':deferred'

-- A job's record: its state, its revision, the submit that last saw it, when it finished, and its document's digest.
-- States: U recorded but not confirmed by the broker; Q queued; S, D, F, C finished, as in COUNTS;
-- d and f are D and F whose dead letter was purged.
local RECORD = '>c1I2I4I4c16'
local COUNTS = { S = 'succeeded', D = 'defaulted', F = 'failed', C = 'cancelled', d = 'defaulted', f = 'failed' }

-- The batch's fields, each read at most once. `count` changes them here, and `write_counts` in Redis.
local fields, changes = {}, {}

local function field(key)
  if fields[key] == nil then fields[key] = redis.call('HGET', meta, key) end
  return fields[key]
end

local function number(key)
  return (tonumber(field(key)) or 0) + (changes[key] or 0)
end

local function count(key, amount)
  changes[key] = (changes[key] or 0) + amount
end

local function set_active(command)
  redis.call(command, ns .. ':active', name)
  redis.call('INCR', ns .. ':changes')
end

local function write_counts()
  for key, amount in pairs(changes) do
    local sum = amount ~= 0 and add(meta, key, amount)
    if key == 'pending' and sum == amount then set_active('SADD') end
    if key == 'pending' and sum == 0 and not field('untracked') then set_active('SREM') end
  end
  if changes.orders or changes.answers then
    -- Jobs that wait for a provider's batch are left in their queue until some of them have an answer.
    local counts = redis.call('HMGET', meta, 'orders', 'answers')
    local is_waiting = tonumber(counts[1] or 0) > 0 and tonumber(counts[2] or 0) == 0
    if redis.call(is_waiting and 'SADD' or 'SREM', ns .. ':waiting', name) == 1 then redis.call('INCR', ns .. ':changes') end
  end
end

-- Notes that this revision of a job is in the broker. Gives its submit, or nil if it has finished or been replaced.
local function track(key, revision, digest)
  local record, state, known_revision, submit = redis.call('HGET', jobs, key), nil, 0, 0
  revision = tonumber(revision)
  if record then
    state, known_revision, submit = struct.unpack(RECORD, record)
    if revision < known_revision or (revision == known_revision and COUNTS[state]) then return nil end
    if revision == known_revision and state == 'Q' then return submit end
  end
  if COUNTS[state] then
    count(COUNTS[state], -1)
    count('replayed', 1)
  elseif not state and number('untracked') > 0 then
    count('untracked', -1)
  end
  if state ~= 'Q' then count('pending', 1) end
  redis.call('HSET', jobs, key, struct.pack(RECORD, 'Q', revision, submit, 0, digest))
  return submit
end
