-- Runs on each new connection. ARGV[2] names the server process; one that has changed may have lost writes.
local epoch = redis.call('GET', ns .. ':epoch')
if epoch and epoch ~= ARGV[2] then redis.call('DEL', ns .. ':epoch') end
