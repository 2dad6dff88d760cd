/* The site. lwIP's fs.c includes this, and the server writes the headers. */
#pragma once

#define PAGE(next, name, text)                                                                     \
    {next, (const unsigned char *)(name), (const unsigned char *)(text), sizeof(text) - 1,         \
     FS_FILE_FLAGS_HEADER_PERSISTENT}

static const struct fsdata_file pages[] = {
    PAGE(&pages[1], "/index.html",
         "<!doctype html><title>UniBPF</title>\n"
         "<p>This is lwIP's web server, in a unikernel. <a href=\"about.html\">Trace it.</a>\n"),
    PAGE(&pages[2], "/about.html",
         "<!doctype html><title>Tracing</title>\n"
         "<p>Try <code>unibpf trace fs_open --by name</code>, and reload.\n"),
    PAGE(NULL, "/404.html", "<!doctype html><title>Not found</title>\n<p>There is no such page.\n"),
};

#define FS_ROOT pages
