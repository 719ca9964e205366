-- Posts a call for one order after another, and fails unless every answer has the order that its request asked for.
-- The arguments are the first order, a body with `NUMBER` for both the request's id and the order, and the headers.

local threads, body, number = {}, "", 0
right = 0
---@type string?
wrong = nil

---@param thread userdata
function setup(thread)
  table.insert(threads, thread)
end

---@param arguments string[]
function init(arguments)
  number, body = assert(tonumber(arguments[1])), arguments[2]
  for at = 3, #arguments do
    local name, value = arguments[at]:match("^([%w-]+): (.*)$")
    wrk.headers[name] = value
  end
end

---@return string
function request()
  number = number + 1
  return wrk.format("POST", nil, nil, (body:gsub("NUMBER", number)))
end

---@param status integer
---@param answer string
function response(status, _, answer)
  local id, content = answer:match('"id":(%d+)'), answer:match('"structuredContent":(%b{})')
  if status == 200 and content and id and content:match('"order":(%d+)') == id and not answer:find('"isError":true') then
    right = right + 1
  else
    wrong = status .. " " .. answer
  end
end

---@param summary { duration: integer }
function done(summary)
  local thread = threads[1]
  if thread:get("wrong") or thread:get("right") == 0 then
    print("a wrong answer, or none: " .. tostring(thread:get("wrong")))
    os.exit(1)
  end
  print(thread:get("right") / summary.duration * 1e6)
end
