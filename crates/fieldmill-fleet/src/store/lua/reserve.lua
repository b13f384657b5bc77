-- Notes a call before it goes out. ARGV[4] on: job key, lease holder, worker, call, most it can cost, today's field.
local key, holder, calls, call, bound = ARGV[4], ARGV[5], ns .. ':calls:' .. ARGV[6], ARGV[7], tonumber(ARGV[8])
if select(2, lease_of(key)) ~= holder then return 'lost' end
local state = redis.call('HMGET', meta, 'running', 'budget', 'dailyBudget')
if state[1] ~= '1' then return 'stopped' end

if state[2] ~= '' or state[3] ~= '' then
  -- A retry of a reservation that was granted must not be counted against itself.
  if redis.call('HEXISTS', calls, call) == 1 then return 'granted' end
  local sums = redis.call('HMGET', meta, 'reserved', 'cost', 'unconfirmedCost', ARGV[9])
  local reserved = tonumber(sums[1] or 0)
  local function is_over(cap, spent) return cap ~= '' and spent + reserved + bound > tonumber(cap) end
  local over = (is_over(state[2], (sums[2] or 0) + (sums[3] or 0)) and 'budget')
    or (is_over(state[3], tonumber(sums[4] or 0)) and 'daily')
  if over then return reserved > 0 and 'wait' or over end
end
if redis.call('HSETNX', calls, call, ARGV[8] .. ' ' .. ARGV[3] .. ' ' .. name) == 1 then add(meta, 'reserved', bound) end
return 'granted'
