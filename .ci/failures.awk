# Reads the output of `go test -v`, and prints what the failed tests wrote.
/^=== (RUN|CONT|NAME) / { name = $3; next }
/^=== PAUSE / { next }
/^ *--- FAIL: / { printf "%s\n%s", $0, said[$3]; delete said[$3]; name = ""; next }
/^ *--- (PASS|SKIP): / { delete said[$3]; name = ""; next }
/^(ok|FAIL|\?) *\t/ {
  # What is left is from a panic, a timeout or TestMain.
  if ($1 == "FAIL") { for (name in said) printf "%s", said[name]; print }
  split("", said); name = ""; next
}
{ said[name] = said[name] $0 "\n" }
