// The Changes tab. Its scripts are fetched only there.
if (document.getElementById("change")) import("./review/page.js");
