// Records each test of Jest, Vitest, Mocha and node:test. Node loads this before the project's code.
const { existsSync, openSync, readFileSync, writeSync } = require("fs");
const Module = require("module");
const path = require("path");
const { Readable, Stream } = require("stream");

const { cwd, only } = JSON.parse(readFileSync(`${__dirname}/settings.json`, "utf8"));
const { stringify } = JSON;
// A name starts with its file, and the whole of that file runs.
const wanted = [...new Set(only.map((name) => path.resolve(cwd, name.split(" > ")[0])))].filter(existsSync);
const narrowed = (files) => (files.length ? files : [`${__dirname}/nothing`]);
const described = (error) =>
  error?.stack?.includes(error.message) ? [error.stack, error.diff] : [error?.message ?? error, error?.stack];
let results, counts;

// Also keeps the hooks from the programs that tests start, whose results are not the project's.
function begin(runner) {
  const { env } = process;
  env.NODE_OPTIONS = (env.NODE_OPTIONS ?? "").replace(` -r "${__filename}"`, "");
  env.PYTHONPATH = (env.PYTHONPATH ?? "").split(":").filter((each) => each !== __dirname).join(":");
  env.PATH = (env.PATH ?? "").replaceAll(`${__dirname}/bin:`, "");
  for (const name of ["NODE_OPTIONS", "PYTHONPATH"]) if (!env[name]) delete env[name];
  results = openSync(`${__dirname}/../results/${runner}-${process.pid}-${Date.now()}`, "a");
  counts = new Map();
}

// A failure outside any test, as of a hook or a whole file, has the outcome "errored".
function record(file, titles, outcome, errors = []) {
  const name = [file && path.relative(cwd, file), ...titles].filter(Boolean).join(" > ") || ".";
  counts.set(name, (counts.get(name) ?? 0) + 1);
  const numbered = counts.get(name) > 1 ? `${name} (${counts.get(name)})` : name;
  const error = /failed|errored/.test(outcome) ? errors.filter(Boolean).join("\n") : "";
  writeSync(results, `${stringify([numbered, outcome, file ?? null, error])}\n`);
}

function end(finished) {
  if (finished) writeSync(results, '"finished"\n');
  results = undefined;
}

// Jest loads this file as one more reporter.
module.exports = class {
  onTestResult(_, { testFilePath: file, testResults, testExecError, failureMessage }) {
    if (testExecError) record(file, [], "errored", [failureMessage]);
    for (const { ancestorTitles, title, status, failureMessages } of testResults) {
      const outcome = /passed|failed/.test(status) ? status : "skipped";
      record(file, [...ancestorTitles, title], outcome, failureMessages);
    }
  }
  onRunComplete(_, all) {
    if (results) end(all.testResults.length >= all.numTotalTestSuites);
  }
};

const withReporter = (jestConfig) => async (...args) => {
  const read = await jestConfig.readConfigs(...args);
  if (results) return read;
  begin("jest");
  // With no tests to run, or with --clearCache, Jest calls no reporter.
  process.on("exit", (code) => results && end(!code && !counts.size));
  const reporters = [...(read.globalConfig.reporters ?? [["default", {}]]), [__filename, {}]];
  const files = { runTestsByPath: true, nonFlagArgs: narrowed(wanted), passWithNoTests: true };
  const globalConfig = Object.freeze({ ...read.globalConfig, reporters, bail: 0, ...(only.length && files) });
  return { ...read, globalConfig };
};

function patchMocha(prototype) {
  const { loadFilesAsync, run } = prototype;
  let outer;
  const isOuter = (mocha) => {
    if (!results) {
      begin("mocha");
      outer = mocha.bail(false);
      if (only.length) mocha.files = mocha.files.filter((file) => wanted.includes(path.resolve(file)));
    }
    return mocha === outer;
  };
  prototype.loadFilesAsync = function (...args) {
    if (!isOuter(this)) return loadFilesAsync.apply(this, args);
    let loading;
    this.suite.on("pre-require", (_, file) => (loading = file));
    return loadFilesAsync.apply(this, args).catch((error) => {
      record(loading, [], "errored", described(error));
      throw error;
    });
  };
  prototype.run = function (...args) {
    if (!isOuter(this)) return run.apply(this, args);
    const runner = run.apply(this, args);
    for (const [event, outcome] of Object.entries({ pass: "passed", fail: "failed", pending: "skipped" }))
      runner.on(event, (test, error) =>
        record(test.file ?? test.parent?.file, test.titlePath(),
          test.type === "hook" ? "errored" : outcome, described(error)));
    return runner.on("end", () => process.on("exit", () => end(true)));
  };
}

function patchVitest({ prototype }) {
  const { start } = prototype;
  const visit = (task, file, titles) => {
    const { state, errors = [] } = task.result ?? {};
    const outcome = { pass: "passed", fail: "failed" }[state] ?? "skipped";
    if (!task.tasks || errors.length) record(file, titles, task.tasks ? "errored" : outcome, errors.flatMap(described));
    for (const each of task.tasks ?? []) visit(each, file, [...titles, each.name]);
  };
  prototype.start = async function (filters) {
    if (results) return start.call(this, filters);
    begin("vitest");
    Object.assign(this.config, { bail: 0 }, only.length && { passWithNoTests: true });
    try {
      return await start.call(this, only.length ? narrowed(wanted) : filters);
    } finally {
      for (const file of this.state.getFiles()) visit(file, file.filepath, []);
      for (const error of this.state.getUnhandledErrors())
        record(error?.VITEST_TEST_PATH, ["Unhandled error"], "errored", described(error));
      end(true);
    }
  };
}

// Vitest is made of ES modules and exports no class, so the module that has it is made to hand it over.
function watchForVitest() {
  globalThis[Symbol.for("dawnrun")] = patchVitest;
  const amend = (url, loaded) =>
    url.includes("/vitest/dist/") && /^(class Vitest|var Vitest = class) \{/m.test(loaded.source)
      ? { ...loaded, source: `${loaded.source}\n;globalThis[Symbol.for("dawnrun")](Vitest);` }
      : loaded;
  const loader = `export const load = async (url, how, next) => (${amend})(url, await next(url, how));`;
  if (Module.registerHooks) Module.registerHooks({ load: (url, how, next) => amend(url, next(url, how)) });
  else Module.register?.(`data:text/javascript,${encodeURIComponent(loader)}`);
}

// A second reporter would replace the default one, so node:test's stream of events is overheard.
function watchForNodeTest() {
  const titles = [];
  let stream, complaints = "";
  Readable.prototype.emit = function (type, test) {
    if (type === "test:enqueue" && !results && !stream) {
      stream = this;
      begin("node");
    }
    if (this === stream && type === "test:stderr") complaints = (complaints + test.message).slice(-4000);
    if (this === stream && type === "test:start") titles.splice(test.nesting, Infinity, test.name);
    if (this === stream && type === "test:plan" && !test.nesting) writeSync(results, '"finished"\n');
    if (this === stream && (type === "test:pass" || type === "test:fail")) {
      const file = test.file?.replace(/^file:.*/, require("url").fileURLToPath);
      const { type: kind, error } = test.details;
      const names = path.resolve(test.name) === file ? [] : [...titles.slice(0, test.nesting), test.name];
      const failure = names.length && kind !== "suite" ? "failed" : "errored";
      const outcome = test.skip || test.todo ? "skipped" : error ? failure : "passed";
      if (kind !== "suite" || (error && error.failureType !== "subtestsFailed"))
        record(file, names, outcome, names.length ? described(error?.cause ?? error) : [complaints]);
      complaints = "";
    }
    return Stream.prototype.emit.apply(this, arguments);
  };
  const own = (file) => file.startsWith(`${process.cwd()}/`) && /\.[cm]?[jt]sx?$/.test(file);
  const files = wanted.filter((file) => own(file) && readFileSync(file, "utf8").includes("node:test"));
  if (process.execArgv.includes("--test") && files.length) process.argv.splice(1, Infinity, ...files);
}

// `node --test` may hand its options down to the process of each file, whose events it reports itself.
if (require("worker_threads").isMainThread && !process.env.NODE_TEST_CONTEXT) {
  // The stand-in for `node` took itself off PATH, and a script may yet replace NODE_OPTIONS.
  process.env.PATH &&= `${__dirname}/bin:${process.env.PATH}`;
  if (/vitest/.test(process.argv[1])) watchForVitest();
  watchForNodeTest();
  const [load, patched] = [Module._load, new WeakSet()];
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    if (request === "jest-config") return { __proto__: loaded, ...loaded, readConfigs: withReporter(loaded) };
    const mocha = /mocha(\.c?js)?$/.test(request) && loaded?.prototype;
    if (mocha?.loadFilesAsync && !patched.has(mocha)) {
      patched.add(mocha);
      patchMocha(mocha);
    }
    return loaded;
  };
}
