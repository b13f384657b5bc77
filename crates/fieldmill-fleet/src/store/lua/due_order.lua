-- Takes the provider batch that has been due longest, and leases it for ARGV[2] milliseconds. Returns its batch's name
-- and generation, the provider batch and its jobs' keys.
local due = ns .. ':orders'
local member = redis.call('ZRANGEBYSCORE', due, 0, now_ms(), 'LIMIT', 0, 1)[1]
while member do
  local name, order = string.match(member, '^(%S+) (%S+)$')
  local meta = ns .. ':batch:' .. name
  local json = redis.call('HGET', meta .. ':orders', order)
  if json then
    redis.call('ZADD', due, now_ms() + ARGV[2], member)
    return { name, redis.call('HGET', meta, 'generation'), json, redis.call('GET', meta .. ':order:' .. order) or '' }
  end
  -- The batch that this provider batch belonged to has been deleted.
  redis.call('ZREM', due, member)
  redis.call('DEL', meta .. ':order:' .. order)
  member = redis.call('ZRANGEBYSCORE', due, 0, now_ms(), 'LIMIT', 0, 1)[1]
end
return false
