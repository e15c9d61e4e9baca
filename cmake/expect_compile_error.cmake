# Passes if COMPILER rejects SOURCE, and the k-th error, with its notes, matches the k-th line "// expect: REGEX".
# A line "// flags: FLAGS" adds to the command.
cmake_minimum_required(VERSION 4.4)

file(READ ${SOURCE} text)
string(REGEX MATCHALL "// expect: [^\r\n]+" patterns "${text}")
list(TRANSFORM patterns REPLACE "^// expect: " "")
if(NOT patterns)
  message(FATAL_ERROR "${SOURCE} has no line \"// expect: REGEX\"")
endif()
if(text MATCHES "\n// flags: ([^\r\n]+)")
  separate_arguments(flags UNIX_COMMAND "${CMAKE_MATCH_1}")
endif()

execute_process(COMMAND ${COMPILER} ${flags} -fsyntax-only ${SOURCE} ENVIRONMENT_MODIFICATION LC_ALL=set:C
                RESULT_VARIABLE failed ERROR_VARIABLE output)
if(NOT failed)
  message(FATAL_ERROR "${SOURCE} compiled")
endif()

# Semicolons and brackets would change where the list is split.
string(REGEX REPLACE "[][;]" " " errors "${output}")
string(REGEX REPLACE ":[0-9]+: (fatal )?error: " ";" errors "${errors}")
list(POP_FRONT errors)
foreach(pattern error IN ZIP_LISTS patterns errors)
  if(pattern AND NOT "${error}" MATCHES "${pattern}")
    message(FATAL_ERROR "The error for \"${pattern}\" is missing or does not match:\n${output}")
  endif()
endforeach()
