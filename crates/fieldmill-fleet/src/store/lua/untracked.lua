-- Says that the broker holds about ARGV[4] jobs of this batch, some perhaps unknown to Redis; or with '' that every
-- job is known again. Until then the batch is consumed, and is not done.
local pending = tonumber(redis.call('HGET', meta, 'pending') or 0)
if ARGV[4] ~= '' then
  redis.call('HSET', meta, 'untracked', math.max(0, ARGV[4] - pending))
  set_active('SADD')
elseif pending == 0 and redis.call('HDEL', meta, 'untracked') == 1 then
  set_active('SREM')
end
