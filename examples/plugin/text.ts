// In this folder: clotho trust, then clotho pipe "echo 'hello' |> shout |> words"
type Settings = { name: string; config?: { mark?: string } };

export default function definePlugin({ name, config }: Settings) {
  return {
    name,
    verbs: [
      {
        name: "shout",
        description: "Puts the current text in capitals",
        run: (input: unknown): string => String(input).toUpperCase() + (config?.mark ?? ""),
      },
      {
        name: "words",
        description: "Splits the current text",
        argsHint: ["separator?"],
        run: (input: unknown, [separator]: unknown[]): string[] => String(input).split(String(separator ?? " ")),
      },
    ],
  };
}
