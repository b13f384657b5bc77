-- Takes a job's lease for the holder in ARGV[7], unless it has seen more crashes than ARGV[8] allows.
-- Gives a verdict, the crashes and the checkpoint.
if not track_job() then return { 'finished', 0, false } end
local key, claimant = ARGV[4], ARGV[7]
local crashes, holder = lease_of(key)
if holder ~= '' and holder ~= claimant then
  if is_alive(string.match(holder, '^%S+')) then return { 'held', crashes, false } end
  crashes = crashes + 1
end
if crashes > tonumber(ARGV[8]) then
  redis.call('HSET', leases, key, crashes)
  return { 'suspect', crashes, false }
end
redis.call('HSET', leases, key, crashes .. ' ' .. claimant)
return { 'claimed', crashes, redis.call('HGET', checkpoints, key) }
