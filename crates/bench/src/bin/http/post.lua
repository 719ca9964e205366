-- Posts the last argument as JSON, with those before it as headers.
-- It reads no response, so that wrk stays quicker than the server.

---@param arguments string[]
function init(arguments)
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  for at = 1, #arguments - 1 do
    local name, value = arguments[at]:match("^([%w-]+): (.*)$")
    if name then
      wrk.headers[name] = value
    end
  end
  wrk.body = arguments[#arguments]
end
