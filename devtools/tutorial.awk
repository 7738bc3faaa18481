# Turns docs/tutorial.md into a shell script that does what a reader does.
#
# An `sh` block is run. If a `text` block follows, the commands must print that text. Any other block is written to the
# file that the line before it names.

function run_commands() {
  printf "%s", commands
  commands = ""
}

/^```$/ {
  if (language == "sh") commands = block
  else if (language == "text") {
    printf "typed() {\n%s}\nexpect typed <<'END_OF_BLOCK'\n%sEND_OF_BLOCK\n", commands, block
    commands = ""
  } else printf "cat >%s <<'END_OF_BLOCK'\n%sEND_OF_BLOCK\n", file, block
  language = ""
  next
}

/^```/ {
  language = substr($0, 4)
  block = ""
  if (language != "text") run_commands()
  next
}

language != "" {
  block = block $0 "\n"
  next
}

match($0, /`[^`]+`:$/) { file = substr($0, RSTART + 1, RLENGTH - 3) }

END { run_commands() }
