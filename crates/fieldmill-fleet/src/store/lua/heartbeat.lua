-- Renews all the leases of worker ARGV[2] for ARGV[3] milliseconds, and settles up for workers that have gone silent.
-- The remaining arguments are the batches whose calls have just had to wait for a model's limits.
-- Gives the change counter, then each model that is cooling down with the milliseconds left.
local workers, now = ns .. ':workers', now_ms()
redis.call('ZADD', workers, now + ARGV[3], ARGV[2])
if redis.call('EXISTS', ns .. ':epoch') == 0 then return redis.error_reply('RECOVERING now') end
redis.call('SET', ns .. ':alive-at', now)
for _, worker in ipairs(redis.call('ZRANGEBYSCORE', workers, 0, now)) do
  sweep(worker)
  redis.call('ZREM', workers, worker)
end
for i = 4, #ARGV do redis.call('ZADD', ns .. ':limited', now + 30000, ARGV[i]) end
if #ARGV > 3 then redis.call('ZREMRANGEBYSCORE', ns .. ':limited', 0, now) end
local cooling = redis.call('ZRANGEBYSCORE', ns .. ':cool-downs', now, '+inf', 'WITHSCORES')
for i = 2, #cooling, 2 do cooling[i] = cooling[i] - now end
return { redis.call('GET', ns .. ':changes') or '', cooling }
