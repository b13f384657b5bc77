-- Gives the live workers, their calls in flight, the batches that a model's limits hold back, and those that wait
-- for a provider's batch.
local workers, calls = redis.call('ZRANGEBYSCORE', ns .. ':workers', now_ms(), '+inf'), 0
for _, worker in ipairs(workers) do calls = calls + redis.call('HLEN', ns .. ':calls:' .. worker) end
return { #workers, calls, redis.call('ZRANGEBYSCORE', ns .. ':limited', now_ms(), '+inf'), redis.call('SMEMBERS', ns .. ':waiting') }
