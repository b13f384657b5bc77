-- Gives up the lease on job ARGV[4] that ARGV[5] holds, adding ARGV[6] crashes.
local crashes, holder = lease_of(ARGV[4])
if holder ~= ARGV[5] then return 0 end
crashes = crashes + ARGV[6]
if crashes == 0 then return redis.call('HDEL', leases, ARGV[4]) end
return redis.call('HSET', leases, ARGV[4], crashes)
