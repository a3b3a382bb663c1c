#!/bin/sh
# Comes first on PATH under a program's name, and runs the real one so that its tests are recorded.
_program=${0##*/} _hooks=${0%/bin/*} _path=:$PATH:
# A version manager that searches PATH must not find this script again.
while [ "${_path#*":$_hooks/bin:"}" != "$_path" ]; do
    _path=${_path%%":$_hooks/bin:"*}:${_path#*":$_hooks/bin:"}
done
_path=${_path#:}
PATH=${_path%:}

# The command may have set these anew, as in `PYTHONPATH=src pytest`.
case :$PYTHONPATH: in *":$_hooks:"*) ;; *) export PYTHONPATH="$_hooks${PYTHONPATH:+:$PYTHONPATH}" ;; esac
_preload=" -r \"$_hooks/node_runners.cjs\""
case $NODE_OPTIONS in *"$_hooks/"*) ;; *) export NODE_OPTIONS="$NODE_OPTIONS$_preload" ;; esac

_filter=1
case "$_program $* " in
    *" -json "* | *" -c "* | *" -list"* | *" --list "* | *" --no-run "* | *" --message-format"*)
        exec "$_program" "$@" ;;
    "go test "*)
        # Go names its passing tests only with -v, so what that adds is taken out of the output again.
        case " $* " in *" -v "*) ;; *) _filter='/^=== RUN / { held = 1 } !held { print; next }
            /^(ok  |FAIL)\t/ { printf "%s%s\n", /^ok/ ? "" : kept, $0; held = 0; kept = ""; next }
            !/^(=== |PASS$| *--- (PASS|SKIP))/ { kept = kept $0 "\n" } END { printf "%s", kept }' ;; esac
        read -r _only <"$_hooks/go-only"
        shift
        set -- test -v ${_only:+"-run=$_only"} "$@" ;;
    "cargo test "* | "cargo +"*" test "*)
        read -r _only <"$_hooks/cargo-only"
        case " $* " in *" -- "*) set -- "$@" $_only ;; *) set -- "$@" ${_only:+-- $_only} ;; esac ;;
    *) exec "$_program" "$@" ;;
esac
_output=$_hooks/../results/$_program-$$
{ "$_program" "$@" 2>&1; echo $? >"$_hooks/exit-$$"; } | command -p tee "$_output" | command -p awk "$_filter"
read -r _exit <"$_hooks/exit-$$"
exit "$_exit"
