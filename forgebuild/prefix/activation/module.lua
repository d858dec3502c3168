-- Written by forgebuild, for Lmod, which cannot read a Tcl modulefile from a path with a space.

local prefix = myFileName():match("^(.*)/[^/]+/[^/]+$")
local is_loading = mode() == "load"

-- Warns on the wrong CPU, and returns whether this one suits the prefix.
local function check_cpu(arch, warning, features)
    local lacks = " " .. arch
    if capture("uname -m"):match("%S+") == arch then
        lacks = ""
        local has = capture("grep -m 1 -E '^(flags|Features)' /proc/cpuinfo"):gsub("%s", " ") .. " "
        for _, feature in ipairs(features) do
            if not has:find(" " .. feature .. " ", 1, true) then lacks = lacks .. " " .. feature end
        end
    end
    if is_loading and lacks ~= "" then LmodMessage(warning .. ", and this CPU lacks:" .. lacks) end
    return lacks == ""
end

local function check_folder(folder, warning)
    if is_loading and not isDir(folder) then LmodMessage(warning) end
end

-- Uses the site's MPI that FORGEBUILD_MPI names, and returns whether it names one.
local function choose_mpi(arch)
    local mpi = os.getenv("FORGEBUILD_MPI") or ""
    if mpi == "" then return false end
    prepend_path("LD_LIBRARY_PATH", prefix .. "/opt/openmpi/forward")
    for _, folder in ipairs({"lib/" .. arch .. "-linux-gnu", "lib", "lib64"}) do
        prepend_path("LD_LIBRARY_PATH", mpi .. "/" .. folder)
    end
    prepend_path("PATH", mpi .. "/bin")
    return true
end

local function limit_stack(kibibytes)
    execute({cmd = "ulimit -S -s " .. kibibytes, modeA = {"load"}})
end

-- The second variable remembers that the value is ours, so that unloading leaves the user's alone.
local function set_default(name, value)
    local mark = "FORGEBUILD_SET_" .. name
    if (is_loading and not os.getenv(name)) or os.getenv(mark) then
        setenv(name, value)
        setenv(mark, "1")
    end
end

setenv("FORGEBUILD_PREFIX", prefix)
-- @SETTINGS@
