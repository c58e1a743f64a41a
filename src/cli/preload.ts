// Loaded before a traced script, so that Ctrl-C still writes the timeline.
import { exitOnSignals } from "./signals.js";

exitOnSignals();
