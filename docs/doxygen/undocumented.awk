# Doxygen 1.9.4 does not warn of a concept or an enumerator without a comment. This finds them in its XML.
/<enumvalue |<compounddef .*kind="concept"/ { inside = 1; described = 0; name = "" }
inside && name == "" && /<(compound)?name>/ { name = $0; gsub(/<[^>]*>| /, "", name) }
inside && /<para>/ { described = 1 }
inside && /<\/(enumvalue|compounddef)>/ {
  inside = 0
  if (!described) { print "error: " name " is not documented." > "/dev/stderr"; failed = 1 }
}
END { exit failed }
