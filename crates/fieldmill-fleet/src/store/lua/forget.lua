-- Drops one page of the records that finished before ARGV[5], from the scan cursor in ARGV[4]. Gives the next cursor.
-- Jobs with a dead letter are kept, so that they can still be replayed.
local page = redis.call('HSCAN', jobs, ARGV[4], 'COUNT', 1000)
for i = 1, #page[2], 2 do
  local state, _, _, finished_at = struct.unpack(RECORD, page[2][i + 1])
  if string.match(state, '[SCdf]') and finished_at < tonumber(ARGV[5]) then redis.call('HDEL', jobs, page[2][i]) end
end
return page[1]
