// Reads a curl command as a shell would, far enough to find its address and its body. Nothing is run or expanded.

const DATA = /^(?:-d|--data(?:-raw|-binary|-ascii)?|--json)$/;
const JOINED_DATA = /^(?:-d|--data(?:-raw|-binary|-ascii)?=|--json=)(?=\s*[{@])/;

/** @type {Record<string, string>} */
const ESCAPES = { n: "\n", r: "\r", t: "\t" };

/** @param {string} text the inside of bash's $'…', in which browsers copy a request */
const unescaped = (text) =>
  text.replace(/\\(x[\da-f]{2}|u[\da-f]{4}|[0-7]{3}|.)/gis, (_, code) => {
    if (code.length === 1) return ESCAPES[code] ?? code;
    const number = /^\d/.test(code) ? Number.parseInt(code, 8) : Number.parseInt(code.slice(1), 16);
    return String.fromCharCode(number);
  });

/** @param {string} command */
function wordsOf(command) {
  const words = [""];
  const pieces =
    /(\s+)|\\\n|\$'([^'\\]*(?:\\.[^'\\]*)*)'|'([^']*)'|"([^"\\]*(?:\\.[^"\\]*)*)"|\\(.)|(['"])|./gs;
  for (const [piece, space, ansi, single, double, escaped, open] of command.matchAll(pieces)) {
    if (open) throw new Error(`the command has a ${open} that is never closed`);
    if (space) words.push("");
    else if (piece !== "\\\n") {
      const quoted = (ansi && unescaped(ansi)) ?? single ?? double?.replace(/\\(["\\$`])|\\\n/g, "$1");
      words[words.length - 1] += quoted ?? escaped ?? piece;
    }
  }
  return words.filter(Boolean);
}

/**
 * @param {string} text
 * @returns {{address: string, body: string}}
 */
export function readCurl(text) {
  const unix = text.replaceAll("\r\n", "\n");
  // Windows' command prompt escapes with carets.
  const plain = /\^"|\^\n/.test(unix) && !unix.includes("\\\n") ? unix.replace(/\^\n\n?|\^(.)/g, "$1") : unix;
  const document = /<<-?\s*(['"]?)(\w+)\1[^\n]*\n(.*?)\n\s*\2\s*$/s.exec(plain);
  const words = wordsOf(document ? plain.slice(0, document.index) : plain);
  const flag = words.findIndex((word) => DATA.test(word));
  const data =
    flag < 0 ? words.find((word) => JOINED_DATA.test(word))?.replace(JOINED_DATA, "") : words[flag + 1];
  if (data === undefined) throw new Error("this curl command sends no body\n  it needs -d or --json");
  if (data.startsWith("@") && !document) {
    throw new Error(`this command reads its body from ${data.slice(1)}\n  paste that file's text instead`);
  }
  const address = words.find(
    (word) => word !== data && /\/(?:completions|responses|messages|ask)\b/.test(word),
  );
  return { address: address ?? "", body: data.startsWith("@") && document ? document[3] : data };
}
