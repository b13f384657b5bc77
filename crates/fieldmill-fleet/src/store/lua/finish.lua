-- Marks a job whose result the broker has confirmed. ARGV[7] on: its final state, the time in seconds, its cause of
-- failure (or ''), the size of the failure window, 1 if its spend is in the ledger already, else the ledger's changes.
-- Gives a verdict, then the causes in the window if too many jobs have failed.
local submit = track_job()
if not submit then return { 'repeat' } end
local key, state, cause, window = ARGV[4], ARGV[7], ARGV[9], tonumber(ARGV[10])
if redis.call('HDEL', checkpoints, key) == 0 and ARGV[11] == '1' then return { 'lost' } end
add_to_ledger(12)
redis.call('HDEL', leases, key)
redis.call('HSET', jobs, key, struct.pack(RECORD, state, tonumber(ARGV[5]), submit, tonumber(ARGV[8]), ARGV[6]))
add(meta, COUNTS[state], 1)
local ordinal = add(meta, 'results', 1)
local pending = add_pending(-1)
if cause == '' then return { 'finished' } end

-- Only failures are listed, each with its place among the results, so a success costs nothing here.
local failures, rule = meta .. ':failures', redis.call('HMGET', meta, 'maxFailures', 'windowStart')
local most = tonumber(rule[1])
local listed = redis.call('RPUSH', failures, ordinal .. ' ' .. cause)
redis.call('LTRIM', failures, -most - 1, -1)
local oldest = tonumber(string.match(redis.call('LINDEX', failures, 0), '^%d+'))
if listed > most and oldest > ordinal - window and ordinal - (rule[2] or 0) >= window and pending > 0 then
  return { 'failing', unpack(redis.call('LRANGE', failures, 0, -1)) }
end
return { 'finished' }
