-- Gives the document's digest for each job key from ARGV[4] on, or an empty string for a key that the batch lacks.
local digests = {}
for i = 4, #ARGV do
  local record = redis.call('HGET', jobs, ARGV[i])
  digests[i - 3] = record and (select(5, struct.unpack(RECORD, record))) or ''
end
return digests
