-- Sends three reads to each write, counts the responses by status and code, and fails if one is no envelope.

local threads, requests, sent = {}, {}, 0
---@type table<string, integer>
counts = {}

---@param thread userdata
function setup(thread)
  table.insert(threads, thread)
end

function init()
  local headers = { ["Content-Type"] = "application/json" }
  local read = wrk.format("POST", "/tools/get_forecast", headers, '{"city": "Oslo"}')
  requests = { read, read, read, wrk.format("POST", "/tools/place_order", headers, '{"item": "tea"}') }
end

---@return string
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

---@param status integer
---@param headers table<string, string>
---@param body string
function response(status, headers, body)
  local code
  if status == 200 then
    code = body:match('^{"success":true,"data":%b{}}$') and "success"
  else
    code = body:match('^{"success":false,"error":{"code":"([A-Z_]+)","message":".+","retryable":%a+.*}}$')
  end
  local key = status .. " " .. (headers["content-type"] == "application/json" and code or "no envelope")
  counts[key] = (counts[key] or 0) + 1
end

---@param summary { requests: integer }
function done(summary)
  local envelopes = 0
  for _, thread in ipairs(threads) do
    for key, count in pairs(thread:get("counts")) do
      print(string.format("%9d  %s", count, key))
      envelopes = envelopes + (key:find("no envelope") and 0 or count)
    end
  end
  print(string.format("%d of %d responses are envelopes", envelopes, summary.requests))
  if envelopes == 0 or envelopes ~= summary.requests then
    os.exit(1)
  end
end
