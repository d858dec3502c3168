#%Module1.0
# Written by forgebuild. It finds its prefix from its own location.

# Normalising a name below this file also resolves a link to the file itself.
set here [file dirname [file dirname [file normalize $ModulesCurrentModulefile/_]]]

# Warns on the wrong CPU, and returns whether this one suits the prefix.
proc check_cpu {arch warning features} {
    set lacks [list $arch]
    if {[string equal $::tcl_platform(machine) $arch]} {
        set lacks [list]
        set has ""
        set channel [open /proc/cpuinfo]
        while {[gets $channel line] >= 0 && ![regexp {^(?:flags|Features)(.*)} $line -> has]} {}
        close $channel
        foreach feature $features {
            if {[lsearch -exact [split $has] $feature] < 0} { lappend lacks $feature }
        }
    }
    if {[module-info mode load] && [llength $lacks] > 0} {
        puts stderr "$warning, and this CPU lacks: [join $lacks]"
    }
    return [expr {[llength $lacks] == 0}]
}

proc check_folder {folder warning} {
    if {[module-info mode load] && ![file isdirectory $folder]} { puts stderr $warning }
}

proc limit_stack {kibibytes} {
    if {[module-info mode load]} { puts stdout "ulimit -S -s $kibibytes;" }
}

# The second variable remembers that the value is ours, so that unloading leaves the user's alone.
proc set_default {name value} {
    set mark FORGEBUILD_SET_$name
    if {[module-info mode load] ? ![info exists ::env($name)] : [info exists ::env($mark)]} {
        setenv $name $value
        setenv $mark 1
    }
}

# @SETTINGS@
