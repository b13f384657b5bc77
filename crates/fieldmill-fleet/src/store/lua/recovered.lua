-- Ends a recovery on the server process ARGV[2], if ARGV[3] still holds the lock.
if redis.call('GET', ns .. ':recovery') ~= ARGV[3] then return 0 end
-- A reservation may have outlived the write that settled it. Workers get time to show that they are still there.
for _, worker in ipairs(redis.call('ZRANGE', ns .. ':workers', 0, -1)) do
  sweep(worker)
  redis.call('ZADD', ns .. ':workers', now_ms() + 5000, worker)
end
redis.call('DEL', ns .. ':recovery')
redis.call('SET', ns .. ':epoch', ARGV[2])
-- After a loss the counter could come back to a value that a worker has seen.
redis.call('SET', ns .. ':changes', string.format('%.0f', now_ms() * 1000))
return 1
