-- The steps of many jobs of one batch. From ARGV[4] on, each is a name, a count and that many arguments.
-- Gives each step's reply: a verdict, or a list that starts with one.
local steps = {}
local NONE = {}

-- A lease is '<crashes> <worker> <claim>', or only '<crashes>' while nobody holds it.
local function lease_of(key)
  local lease = redis.call('HGET', leases, key)
  if not lease then return '', 0 end
  local crashes, holder = string.match(lease, '^(%d+) ?(.*)$')
  return holder, tonumber(crashes)
end

local function add_to_ledger(key, amount, ...)
  if not key then return end
  count(key, amount)
  return add_to_ledger(...)
end

local function use_answer(key)
  if field('orders') and string.sub(redis.call('HGET', deferred, key) or '', 1, 1) == 'A' then
    redis.call('HDEL', deferred, key)
    count('answers', -1)
  end
end

-- A long document's answers are in `checkpoints` beside its head, in pieces: under the job's key and 1, 2 and so on.
local function pieces_of(key)
  local pieces = {}
  while true do
    local piece = redis.call('HGET', checkpoints, key .. (#pieces + 1))
    if not piece then return pieces end
    pieces[#pieces + 1] = piece
  end
end

local function drop_pieces_after(key, kept)
  while redis.call('HDEL', checkpoints, key .. (kept + 1)) == 1 do kept = kept + 1 end
end

-- Takes a job's lease, unless it has seen too many crashes.
-- Gives the crashes, the checkpoint's head, any deferred call and the checkpoint's pieces too.
function steps.claim(key, revision, digest, claimant, most_crashes)
  if not track(key, revision, digest) then return { 'finished', 0, false, false, NONE } end
  local holder, crashes = lease_of(key)
  if holder ~= '' and holder ~= claimant then
    if is_alive(string.match(holder, '^%S+')) then return { 'held', crashes, false, false, NONE } end
    crashes = crashes + 1
  end
  if crashes > tonumber(most_crashes) then
    redis.call('HSET', leases, key, crashes)
    return { 'suspect', crashes, false, false, NONE }
  end
  redis.call('HSET', leases, key, (crashes == 0 and '0 ' or crashes .. ' ') .. claimant)
  local head = redis.call('HGET', checkpoints, key)
  return { 'claimed', crashes, head, field('orders') and redis.call('HGET', deferred, key), head and pieces_of(key) or NONE }
end

function steps.release(key, holder, new_crashes)
  local present_holder, crashes = lease_of(key)
  if present_holder ~= holder then return 'lost' end
  crashes = crashes + new_crashes
  if crashes == 0 then redis.call('HDEL', leases, key) else redis.call('HSET', leases, key, crashes) end
  return 'released'
end

-- Notes a call before it goes out. `bound` is the most that it can cost, and `today` the field of the day's spend.
-- A call that `is_deferred` goes out only from an order, so it costs nothing if its worker dies first.
function steps.reserve(key, holder, worker, call, bound, today, is_deferred)
  if lease_of(key) ~= holder then return 'lost' end
  if field('running') ~= '1' then return 'stopped' end
  local calls = ns .. ':calls:' .. worker
  if field('budget') ~= '' or field('dailyBudget') ~= '' then
    -- A retry of a reservation that was granted must not be counted against itself.
    if redis.call('HEXISTS', calls, call) == 1 then return 'granted' end
    local function is_over(cap, spent) return field(cap) ~= '' and spent + number('reserved') + bound > number(cap) end
    local over = (is_over('budget', number('cost') + number('unconfirmedCost')) and 'budget')
      or (is_over('dailyBudget', number(today)) and 'daily')
    if over then return number('reserved') > 0 and 'wait' or over end
  end
  if redis.call('HSETNX', calls, call, bound .. ' ' .. ARGV[3] .. ' ' .. is_deferred .. ' ' .. name) == 1 then count('reserved', bound) end
  return 'granted'
end

-- Settles a call (or '') and stores the checkpoint, once however often it is repeated. The ledger's changes follow.
-- Unless `kept` is '', so many of the checkpoint's pieces stay, and `piece` (or '') follows them.
function steps.save(key, holder, worker, call, bound, checkpoint, kept, piece, uses_answer, ...)
  local was_open = call ~= '' and redis.call('HDEL', ns .. ':calls:' .. worker, call) == 1
  if was_open then
    count('reserved', 0 - bound)
  elseif call ~= '' then
    -- The worker was taken for dead, and here is the bill after all.
    local day = redis.call('HGET', ns .. ':lost-calls:' .. worker, call)
    if day then
      redis.call('HDEL', ns .. ':lost-calls:' .. worker, call)
      add_to_ledger('unconfirmedCalls', -1, 'unconfirmedCost', 0 - bound, day, 0 - bound)
      was_open = true
    end
  end

  local present_holder, crashes = lease_of(key)
  if present_holder ~= holder then
    if not was_open then return 'lost' end
    add_to_ledger(...)
    return 'fenced'
  end
  if kept ~= '' and kept ~= '0' and redis.call('HEXISTS', checkpoints, key .. kept) == 0 then return 'incomplete' end
  if was_open or redis.call('HGET', checkpoints, key) ~= checkpoint then add_to_ledger(...) end
  redis.call('HSET', checkpoints, key, checkpoint)
  -- A job that has come through a call is not what killed those workers.
  if crashes > 0 and call ~= '' then redis.call('HSET', leases, key, '0 ' .. holder) end
  if uses_answer == '1' then use_answer(key) end
  if kept ~= '' then
    drop_pieces_after(key, tonumber(kept))
    if piece ~= '' then redis.call('HSET', checkpoints, key .. (kept + 1), piece) end
  end
  return 'saved'
end

-- Marks a job whose result the broker has confirmed. Unless its spend `is_recorded`, the ledger's changes follow.
-- Gives the causes in the window too, if too many jobs have failed.
function steps.finish(key, revision, digest, state, second, cause, window, handle, is_recorded, ...)
  local submit = track(key, revision, digest)
  if not submit then return { 'repeat', NONE } end
  if redis.call('HDEL', checkpoints, key) == 0 and is_recorded == '1' then return { 'lost', NONE } end
  -- A final checkpoint has no pieces, but a restored result may meet an earlier one.
  if is_recorded ~= '1' then drop_pieces_after(key, 0) end
  add_to_ledger(COUNTS[state], 1, 'results', 1, 'pending', -1, ...)
  redis.call('HDEL', leases, key)
  redis.call('HSET', jobs, key, struct.pack(RECORD, state, revision, submit, second, digest))
  use_answer(key)
  if handle ~= '' then redis.call('HSET', meta .. ':handles', handle, second) end
  if cause == '' then return { 'finished', NONE } end

  -- Only failures are listed, each with its place among the results, so a success costs nothing here.
  local failures, most, ordinal = meta .. ':failures', number('maxFailures'), number('results')
  local listed = redis.call('RPUSH', failures, ordinal .. ' ' .. cause)
  redis.call('LTRIM', failures, -most - 1, -1)
  local oldest = tonumber(string.match(redis.call('LINDEX', failures, 0), '^%d+'))
  local is_window_full = ordinal - number('windowStart') >= tonumber(window)
  if listed > most and oldest > ordinal - window and is_window_full and number('pending') > 0 then
    return { 'failing', redis.call('LRANGE', failures, 0, -1) }
  end
  return { 'finished', NONE }
end

-- A cache entry is '=' and a record, or '?' with the batch, holder and key of the job that is working on it.
-- Only a job that `is_deferred` itself waits for a provider's batch.
function steps.look_up(key, holder, entry, is_deferred)
  local known, own = redis.call('GET', entry) or '', '?' .. name .. ' ' .. holder .. ' ' .. key
  if string.sub(known, 1, 1) == '=' then return { 'hit', string.sub(known, 2) } end
  local other_name, worker, claim, other_key = string.match(known, '^%?(%S+) (%S+) (%S+) (.*)$')
  if other_name and (other_name ~= name or other_key ~= key) then
    local other = ns .. ':batch:' .. other_name
    -- Under a later claim that job may be waiting for this one.
    local other_holder = string.match(redis.call('HGET', other .. ':leases', other_key) or '', '^%d+ (.*)$')
    if other_holder == worker .. ' ' .. claim and is_alive(worker) then return { 'busy', '' } end
    local is_ordered = redis.call('HEXISTS', other .. ':deferred', other_key) == 1
    if is_deferred == '1' and is_ordered and redis.call('HGET', other, 'running') == '1' then return { 'deferred', '' } end
  end
  -- As long as a provider's batch can take.
  redis.call('SET', entry, own, 'EX', 50 * 3600)
  return { 'miss', '' }
end

-- Moves a job's reservation from its worker, with which it would die, into an order for a provider's batch.
function steps.defer(key, holder, worker, call, bound, order)
  local waiting = 'W ' .. order .. ' ' .. bound
  if redis.call('HGET', deferred, key) == waiting then return 'taken' end
  if lease_of(key) ~= holder or field('running') ~= '1' or redis.call('HEXISTS', meta .. ':orders', order) == 0 then return 'refused' end
  if redis.call('HDEL', ns .. ':calls:' .. worker, call) == 0 then return 'refused' end
  redis.call('HSET', deferred, key, waiting)
  redis.call('APPEND', meta .. ':order:' .. order, key)
  return 'taken'
end

-- Settles a job's call in an order, once. The ledger's changes follow. If the order is lost, `today` is the field of
-- the day's spend, and else ''.
function steps.answer(key, order, answer, today, ...)
  local waiting_in, bound = string.match(redis.call('HGET', deferred, key) or '', '^W (%S+) (%d+)$')
  if waiting_in ~= order then return 'repeat' end
  redis.call('HSET', deferred, key, 'A' .. answer)
  add_to_ledger('reserved', 0 - bound, 'answers', 1, ...)
  if today ~= '' then add_to_ledger('unconfirmedCalls', 1, 'unconfirmedCost', bound, today, bound) end
  return 'answered'
end

-- Stores an order, or with no `json` removes it. It is next looked at in `delay` milliseconds.
function steps.order(order, json, delay, is_new)
  local orders, member = meta .. ':orders', name .. ' ' .. order
  if json == '' then
    count('orders', -redis.call('HDEL', orders, order))
    redis.call('DEL', meta .. ':order:' .. order)
    redis.call('ZREM', ns .. ':orders', member)
  elseif is_new == '1' or redis.call('HEXISTS', orders, order) == 1 then
    count('orders', redis.call('HSET', orders, order, json))
    redis.call('ZADD', ns .. ':orders', now_ms() + delay, member)
  end
  return 'stored'
end

local replies, at = {}, 4
while ARGV[at] do
  local last = at + 1 + ARGV[at + 1]
  replies[#replies + 1] = steps[ARGV[at]](unpack(ARGV, at + 2, last))
  at = last + 1
end
write_counts()
return replies
