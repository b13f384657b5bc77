-- Renews all the leases of worker ARGV[2] for ARGV[3] milliseconds, and settles up for workers that have gone silent.
-- Gives the change counter, then each model that is cooling down with the milliseconds left.
local workers, now = ns .. ':workers', now_ms()
redis.call('ZADD', workers, now + ARGV[3], ARGV[2])
if redis.call('EXISTS', ns .. ':epoch') == 0 then return redis.error_reply('RECOVERING now') end
redis.call('SET', ns .. ':alive-at', now)
for _, worker in ipairs(redis.call('ZRANGEBYSCORE', workers, 0, now)) do
  sweep(worker)
  redis.call('ZREM', workers, worker)
end
local cooling = redis.call('ZRANGEBYSCORE', ns .. ':cool-downs', now, '+inf', 'WITHSCORES')
for i = 2, #cooling, 2 do cooling[i] = cooling[i] - now end
return { redis.call('GET', ns .. ':changes') or '', cooling }
