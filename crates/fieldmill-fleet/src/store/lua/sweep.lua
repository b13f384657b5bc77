-- Turns a worker's open reservations into unconfirmed spend. `save` undoes that if the bill arrives after all.
local function sweep(worker)
  local calls, lost = ns .. ':calls:' .. worker, ns .. ':lost-calls:' .. worker
  local open, day = redis.call('HGETALL', calls), 'day:' .. math.floor(now_ms() / 86400000)
  for i = 1, #open, 2 do
    local bound, generation, is_deferred, name = string.match(open[i + 1], '^(%d+) (%d+) (%d) (.+)$')
    local meta = ns .. ':batch:' .. name
    local has_batch = redis.call('HGET', meta, 'generation') == generation
    if has_batch then add(meta, 'reserved', 0 - bound) end
    if has_batch and is_deferred == '0' then
      add(meta, 'unconfirmedCalls', 1)
      add(meta, 'unconfirmedCost', bound)
      add(meta, day, bound)
      redis.call('HSET', lost, open[i], day)
    end
  end
  redis.call('DEL', calls)
  redis.call('EXPIRE', lost, 86400)
end
