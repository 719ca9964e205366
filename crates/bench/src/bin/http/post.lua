-- Posts the first argument as JSON. It reads no response, so that wrk stays quicker than the server.

---@param arguments string[]
function init(arguments)
  wrk.method = "POST"
  wrk.headers["Content-Type"] = "application/json"
  wrk.body = arguments[#arguments]
end
