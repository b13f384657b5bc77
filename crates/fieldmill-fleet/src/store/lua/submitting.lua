-- Keeps the submit ARGV[4] open for ARGV[5] more milliseconds; with 0, closes it and forgets any that broke off.
local submits = meta .. ':submits'
if ARGV[5] ~= '0' then return redis.call('ZADD', submits, now_ms() + ARGV[5], ARGV[4]) end
redis.call('ZREMRANGEBYSCORE', submits, 0, now_ms())
return redis.call('ZREM', submits, ARGV[4])
