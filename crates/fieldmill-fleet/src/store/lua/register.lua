-- Records documents before they are published. ARGV[4] names the submit, ARGV[5] is 1 when this call is a retry,
-- and a key, revision and digest follow for each. Gives one letter for each; see `Registration`.
local submit, is_retry = tonumber(ARGV[4]), ARGV[5] == '1'
local letters = {}
for i = 6, #ARGV, 3 do
  local key, digest, letter = ARGV[i], ARGV[i + 2], 'N'
  local record = redis.call('HGET', jobs, key)
  if not record then
    redis.call('HSET', jobs, key, struct.pack(RECORD, 'U', tonumber(ARGV[i + 1]), submit, 0, digest))
  else
    local state, revision, last_submit, finished_at, known_digest = struct.unpack(RECORD, record)
    if known_digest ~= digest then
      letter = 'X'
    elseif last_submit == submit and not (is_retry and state == 'U') then
      letter = 'R'
    else
      letter = (state == 'U' and 'N') or (state == 'Q' and 'Q') or 'D'
      redis.call('HSET', jobs, key, struct.pack(RECORD, state, revision, submit, finished_at, digest))
    end
  end
  letters[#letters + 1] = letter
end
return table.concat(letters)
