/* Tells linux_carrier.c where the build id is. */
build_note = ADDR(.note.gnu.build-id);
build_note_end = build_note + SIZEOF(.note.gnu.build-id);
