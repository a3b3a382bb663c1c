// Each module sets up its own listeners on the document, so nothing needs wiring again after a swap.
import "./actions.js";
import "./dialog.js";
import "./folders.js";
import "./imports.js";
import "./inbox.js";
import "./keys.js";
import "./live.js";
import "./menus.js";
import "./palette.js";
import "./review.js";
import "./sidebar.js";
