-- Settles a call and stores the checkpoint, once however often it is repeated.
-- ARGV[4] on: job key, lease holder, worker, call (or ''), its reservation, checkpoint, then the ledger's changes.
local key, worker, call, checkpoint = ARGV[4], ARGV[6], ARGV[7], ARGV[9]
local was_open = call ~= '' and redis.call('HDEL', ns .. ':calls:' .. worker, call) == 1
if was_open then
  add(meta, 'reserved', 0 - ARGV[8])
elseif call ~= '' then
  -- The worker was taken for dead, and here is the bill after all.
  local day = redis.call('HGET', ns .. ':lost-calls:' .. worker, call)
  if day then
    redis.call('HDEL', ns .. ':lost-calls:' .. worker, call)
    add(meta, 'unconfirmedCalls', -1)
    add(meta, 'unconfirmedCost', 0 - ARGV[8])
    add(meta, day, 0 - ARGV[8])
    was_open = true
  end
end

if select(2, lease_of(key)) ~= ARGV[5] then
  if not was_open then return 'lost' end
  add_to_ledger(10)
  return 'fenced'
end
if was_open or redis.call('HGET', checkpoints, key) ~= checkpoint then add_to_ledger(10) end
redis.call('HSET', checkpoints, key, checkpoint)
return 'saved'
