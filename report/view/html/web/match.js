// Searching, the same in the page and in the SVG.

/**
 * Finds names that hold the text as it is, or as a regular expression. Case is ignored.
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
function nameMatcher(text) {
  const lower = text.toLowerCase();
  /** @type {RegExp | null} */
  let pattern = null;
  try {
    pattern = new RegExp(text, "i");
  } catch {
    // Half typed, or meant literally.
  }
  return (name) => name.toLowerCase().includes(lower) || (pattern?.test(name) ?? false);
}
