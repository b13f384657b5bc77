-- Replaces the control of batch ARGV[2] if its sequence is still ARGV[3] ('' for a new batch). ARGV[4] is 1 during
-- recovery, ARGV[5] is the new sequence, and the fields follow. With no fields, the batch is deleted.
if ARGV[4] ~= '1' and redis.call('EXISTS', ns .. ':epoch') == 0 then return redis.error_reply('RECOVERING now') end
local name, batches = ARGV[2], ns .. ':batches'
local meta = ns .. ':batch:' .. name
local sequence = redis.call('HGET', batches, name) or ''
if sequence == ARGV[5] then return 'written' end
if sequence ~= ARGV[3] then return 'changed' end

redis.call('INCR', ns .. ':changes')
if #ARGV == 5 then
  redis.call('HDEL', batches, name)
  redis.call('SREM', ns .. ':active', name)
  redis.call('UNLINK', meta, meta .. ':jobs', meta .. ':leases', meta .. ':checkpoints', meta .. ':failures', meta .. ':submits')
  redis.call('UNLINK', meta .. ':deferred', meta .. ':orders', meta .. ':handles')
  redis.call('SREM', ns .. ':waiting', name)
  return 'written'
end
local before = redis.call('HMGET', meta, 'running', 'results')
redis.call('HSET', batches, name, ARGV[5])
redis.call('HSET', meta, unpack(ARGV, 6))
if before[1] ~= '1' then
  -- Failures from before a pause must not pause the batch again at once.
  redis.call('DEL', meta .. ':failures')
  redis.call('HSET', meta, 'windowStart', before[2] or 0)
end
return 'written'
