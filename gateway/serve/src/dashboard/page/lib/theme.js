// Light or dark: the system's choice, until the user makes one.

const STORAGE_KEY = 'clotho.theme';

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(STORAGE_KEY) ?? '';
}

export function otherTheme() {
  return (localStorage.getItem(STORAGE_KEY) ?? systemTheme()) === 'dark' ? 'light' : 'dark';
}

/** Switching back to the system's theme follows the system again. */
export function switchTheme() {
  const theme = otherTheme();
  if (theme === systemTheme()) localStorage.removeItem(STORAGE_KEY);
  else localStorage.setItem(STORAGE_KEY, theme);
  applyTheme();
}

function systemTheme() {
  return matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
}
