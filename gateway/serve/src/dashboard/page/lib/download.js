// Saving text as a file.

/**
 * @param {string} name
 * @param {string} text
 */
export function saveAs(name, text) {
  const link = document.createElement('a');
  link.download = name;
  link.href = URL.createObjectURL(new Blob([text], { type: 'application/octet-stream' }));
  link.click();
  URL.revokeObjectURL(link.href);
}
