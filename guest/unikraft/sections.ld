/* What tracing needs of the image. Unikraft's own script would discard the build id. */
SECTIONS
{
	.note.gnu.build-id : {
		unibpf_build_note = .;
		KEEP(*(.note.gnu.build-id))
	}
	__patchable_function_entries : ALIGN(8) {
		__start___patchable_function_entries = .;
		KEEP(*(__patchable_function_entries))
		__stop___patchable_function_entries = .;
	}
}
INSERT AFTER .data;
