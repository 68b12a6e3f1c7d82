"""What the server does for a Redis store. Each script is atomic, and harmless to send twice.

    wavetrail:runs            a set of every run's id
    wavetrail:run:<id>        a hash of the fields below
    wavetrail:journal:<id>    a list of the lines of a run that has not ended
    wavetrail:snapshot:<id>   the snapshot of one that has
    wavetrail:secrets:<id>    what resuming needs and the record must not show
    wavetrail:parcels:<id>    a hash of what the processes that share a run hand to each other
    wavetrail:owner:<name>    a process's lease, and the name of the channel that it listens on

    token     new at every claim; a write with another token is refused
    writes    the number of the token's last write, so that none is repeated or skipped
    owner     the process that holds the token, until it lets go
    head      the run's head, which is all that a listing reads

Tokens are random, not counted, since a server that restarts from an older save would count the same ones again.
"""

from typing import Final

_SHARED: Final = """
local UNLISTED_SECONDS = 86400  -- Nothing lists, and so nothing prunes, a run with no first line.
local id = ARGV[1]
local function key(kind, name) return 'wavetrail:' .. kind .. ':' .. (name or id) end
local function has(kind, name) return redis.call('EXISTS', key(kind, name)) == 1 end
local function field(name, run) return redis.call('HGET', key('run', run), name) end
local function listens(owner) return redis.call('PUBSUB', 'NUMSUB', key('owner', owner))[2] > 0 end
local function owned(run)
    local owner = field('owner', run)
    return owner and has('owner', owner) and listens(owner)
end
local function state(run)
    if has('snapshot', run) then return 'ended' end
    if not has('journal', run) then return false end
    return owned(run) and 'running' or 'crashed'
end
"""

RENEW: Final = f"""{_SHARED}
local owner, lease = ARGV[1], ARGV[2]
if redis.call('PEXPIRE', key('owner', owner), lease) == 0 then
    redis.call('SET', key('owner', owner), 1, 'PX', lease)
end
return listens(owner)
"""

CLAIM: Final = f"""{_SHARED}
local token, owner, lease, new = ARGV[2], ARGV[3], ARGV[4], ARGV[5] == 'new'
if field('token') == token then return 'ok' end
if owned() then return 'owned' end
if new and state() then return 'exists' end
if not new and not state() then return 'unknown' end
if not listens(owner) then return 'absent' end
redis.call('SET', key('owner', owner), 1, 'PX', lease)
redis.call('HSET', key('run'), 'token', token, 'owner', owner, 'writes', 0)
if new then
    redis.call('DEL', key('secrets'))
    redis.call('EXPIRE', key('run'), UNLISTED_SECONDS)
end
return 'ok'
"""

WRITE: Final = f"""{_SHARED}
local token, number, kind, data, head = ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5], ARGV[6]
if not has('run') then return 'gone' end
if field('token') ~= token then return 'fenced' end
local last = tonumber(field('writes'))
if number <= last then return 'ok' end
if not field('owner') then return 'fenced' end
if (kind == 'append' or kind == 'secrets') and number ~= last + 1 then return 'gap' end

-- A server that is out of memory refuses only a script's first write, so that must be one that it can refuse.
redis.call('HSET', key('run'), 'writes', number)
if kind == 'secrets' then
    redis.call('APPEND', key('secrets'), data)
    if not state() then redis.call('EXPIRE', key('secrets'), UNLISTED_SECONDS) end
    return 'ok'
elseif kind == 'append' then
    if has('snapshot') then return 'ok' end
    redis.call('RPUSH', key('journal'), data)
elseif kind == 'rewrite' then
    redis.call('DEL', key('journal'), key('snapshot'))
    redis.call('RPUSH', key('journal'), data)
else
    redis.call('SET', key('snapshot'), data)
    redis.call('DEL', key('journal'))
    redis.call('HDEL', key('run'), 'owner')
    if kind == 'finish' then redis.call('DEL', key('secrets')) end
end
redis.call('HSET', key('run'), 'head', head, 'revision', token .. number)
redis.call('PERSIST', key('run'))
redis.call('PERSIST', key('secrets'))
redis.call('SADD', 'wavetrail:runs', id)
return 'ok'
"""

RELEASE: Final = f"""{_SHARED}
if field('token') ~= ARGV[2] then return end
if state() then redis.call('HDEL', key('run'), 'owner') else redis.call('DEL', key('run'), key('secrets')) end
"""

DELETE: Final = f"""{_SHARED}
if not state() then return 'unknown' end
if owned() then return 'owned' end
redis.call('DEL', key('run'), key('journal'), key('snapshot'), key('secrets'), key('parcels'))
redis.call('SREM', 'wavetrail:runs', id)
return 'ok'
"""

READ: Final = f"""{_SHARED}
local found = state()
if found == 'ended' then return {{found, {{redis.call('GET', key('snapshot'))}}}} end
return found and {{found, redis.call('LRANGE', key('journal'), 0, -1)}}
"""

SECRETS: Final = f"""{_SHARED}
return redis.call('GET', key('secrets'))
"""

PUT_BLOBS: Final = f"""{_SHARED}
if ARGV[2] ~= '' and redis.call('HEXISTS', key('parcels'), ARGV[2]) == 0 then return end
for at = 3, #ARGV, 2 do redis.call('HSET', key('parcels'), ARGV[at], ARGV[at + 1]) end
"""

GET_BLOBS: Final = f"""{_SHARED}
local found = {{}}
for at = 2, #ARGV do
    local data = redis.call('HGET', key('parcels'), ARGV[at])
    if data then table.insert(found, {{ARGV[at], data}}) end
end
return found
"""

DROP_BLOBS: Final = f"""{_SHARED}
if ARGV[2] == '' then redis.call('DEL', key('parcels')) else redis.call('HDEL', key('parcels'), ARGV[2]) end
"""

REVISION: Final = f"""{_SHARED}
local found = state()
return found and found .. (field('revision') or '')
"""

HEADS: Final = f"""{_SHARED}
local page, found = redis.call('SSCAN', 'wavetrail:runs', ARGV[1], 'COUNT', 250), {{}}
for _, run in ipairs(page[2]) do table.insert(found, {{run, state(run), field('head', run)}}) end
return {{page[1], found}}
"""
