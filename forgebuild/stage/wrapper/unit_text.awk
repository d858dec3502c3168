# Reads the output of `cc -E -v`, and prints all that decides a unit's object. See cache.sh.
#
# That is the command, the preprocessed text, the driver's messages, and the files that were
# entered. The preprocessed text alone lacks columns, comments such as "fall through", and macros
# in Clang's pragmas. The files alone lack what __has_include and __TIMESTAMP__ gave.
#
# The note holds those messages, and is then written anew. Its first line names the precompiled
# header or, with the status 1, says why the unit cannot be cached. The names of the files follow.

BEGIN {
    tree = ENVIRON["tree"]
    here = ENVIRON["PWD"]
    files[file_count = 1] = ENVIRON["source"]
    is_listed[ENVIRON["source"]] = 1
    print without_tree(ENVIRON["command"])
    if (ENVIRON["has_debug"] || ENVIRON["has_lto"])
        print without_tree(here)
}

function replaced(text, old, new,    done, at) {
    while ((at = index(text, old)) > 0) {
        done = done substr(text, 1, at - 1) new
        text = substr(text, at + length(old))
    }
    return done text
}

# Link-time code holds paths in a form that cache.sh cannot find, so it stays with its tree.
function without_tree(text) {
    return ENVIRON["has_lto"] ? text : replaced(text, tree, "\001tree")
}

# A line marker spells a name as a C string, and Clang uses octal for all but ASCII.
function unescaped(text,    done, at, digits) {
    while ((at = index(text, "\\")) > 0) {
        done = done substr(text, 1, at - 1)
        text = substr(text, at + 1)
        if (text ~ /^[0-7][0-7][0-7]/) {
            digits = 64 * substr(text, 1, 1) + 8 * substr(text, 2, 1) + substr(text, 3, 1)
            done = done sprintf("%c", digits)
            text = substr(text, 4)
        } else {
            done = done substr(text, 1, 1)
            text = substr(text, 2)
        }
    }
    return done text
}

function quoted_name(line) {
    match(line, /".*"/)
    return unescaped(substr(line, RSTART + 1, RLENGTH - 2))
}

# Inline assembly can read a file. Its text may be several literals, on several lines.
function check_assembly(line) {
    line = end_of_literals tolower(line)
    gsub(/"[ \t]*"/, "", line)
    if (index(line, ".incbin") || line ~ /\.include([ \t]|\\t)*(\\|")/)
        refusal = "inline assembly reads a file"
    end_of_literals = substr(line, length(line) - 15)
}

/^# [0-9]+ "/ {
    has_begun = 1
    if ($0 ~ /" 1( [34])*$/ && !((name = quoted_name($0)) in is_listed) && name !~ /^</) {
        is_listed[name] = 1
        files[++file_count] = name
    }
    print without_tree($0)
    next
}

/^#define / {
    print without_tree($0)
    next
}

/^#pragma GCC pch_preprocess "/ {
    header = quoted_name($0)
    print without_tree($0)
    next
}

{
    if (index($0, "\""))
        check_assembly($0)
    print
}

END {
    if (!has_begun)
        refusal = "the preprocessor failed"
    print_messages()
    # The note's time is what on_miss.sh compares the files with, so it is written first.
    write_note(header)
    RS = "\001" # In effect, a whole file at a time.
    for (number = 1; number <= file_count && !refusal; number++) {
        print "\001file"
        while ((status = (getline text < files[number])) > 0)
            # Debugging information may hold each file's checksum.
            print (ENVIRON["has_debug"] ? text : without_tree(text))
        close(files[number])
        if (status < 0)
            refusal = "cannot read " files[number]
    }
    if (refusal) {
        write_note(refusal)
        exit 1
    }
}

# They show the flags that a site's wrapper or `native` stands for, and what the search ignored.
function print_messages(    line) {
    while ((getline line < ENVIRON["note"]) > 0) {
        if (match(line, / -include-pch [^ ]+/))
            header = substr(line, RSTART + 14, RLENGTH - 14)
        # Some build systems work in a folder of a random name.
        print "\001" without_tree(replaced(line, "compilation-dir=" here, ""))
    }
    close(ENVIRON["note"])
}

function write_note(first_line,    note, number) {
    note = ENVIRON["note"]
    print first_line > note
    for (number = 1; number <= file_count; number++)
        print files[number] > note
    close(note)
}
