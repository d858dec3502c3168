# In a cross build, this comes before compiler.sh. A system folder that a build names, or that the
# sysroot's pkg-config files do, means the target's: a leading `=` stands for the sysroot.
mapped=() flag=''
for argument; do
    folder=${argument#-[IL]} folder=${folder#-isystem}
    if [[ $flag || $folder != "$argument" ]]; then
        case $folder/ in
        /usr/include/* | /usr/local/include/* | /usr/local/lib/ | /usr/lib/ | /lib/ | \
            /usr/lib64/* | /lib64/* | /lib/*-linux-gnu/* | /usr/lib/*-linux-gnu/*)
            [[ $folder =~ /(gcc|gcc-cross|clang)/ ]] || argument=${argument%"$folder"}=$folder ;;
        esac
    fi
    [[ $argument == -[IL] || $argument == -isystem ]] && flag=1 || flag=''
    mapped+=("$argument")
done
set -- "${mapped[@]}"
