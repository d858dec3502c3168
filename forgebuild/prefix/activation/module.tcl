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

# Uses the site's MPI that FORGEBUILD_MPI names, and returns whether it names one.
proc choose_mpi {prefix arch} {
    if {![info exists ::env(FORGEBUILD_MPI)] || $::env(FORGEBUILD_MPI) eq ""} { return 0 }
    set mpi $::env(FORGEBUILD_MPI)
    prepend-path LD_LIBRARY_PATH $prefix/opt/openmpi/forward
    foreach folder [list lib/$arch-linux-gnu lib lib64] { prepend-path LD_LIBRARY_PATH $mpi/$folder }
    prepend-path PATH $mpi/bin
    return 1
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
