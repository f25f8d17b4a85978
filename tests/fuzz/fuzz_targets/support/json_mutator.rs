//! Changes one value of the JSON on an input's line. Changing bytes nearly always gives text that is not JSON.

use std::hash::{DefaultHasher, Hash, Hasher};

use libfuzzer_sys::fuzzer_mutate;
use serde_json::{Value, json};

/// A quarter of the changes are still libFuzzer's own.
pub(crate) fn mutate(data: &mut [u8], size: usize, max_size: usize, seed: u32, dictionary: &str) -> usize {
    let mut mutator = Mutator { random: DefaultHasher::new(), words: dictionary.lines().collect() };
    seed.hash(&mut mutator.random);

    let changed = str::from_utf8(&data[..size]).ok().and_then(|text| mutator.change_line(text));
    match changed.filter(|text| text.len() <= max_size && mutator.below(4) > 0) {
        Some(text) => {
            data[..text.len()].copy_from_slice(text.as_bytes());
            text.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
}

struct Mutator<'a> {
    random: DefaultHasher,
    words: Vec<&'a str>,
}

impl Mutator<'_> {
    fn change_line(&mut self, text: &str) -> Option<String> {
        let mut lines: Vec<_> = text.split('\n').map(String::from).collect();
        let starts = lines.iter().enumerate().filter_map(|(number, line)| Some((number, line.find(['{', '['])?)));
        let (number, start) = self.pick(starts.collect())?;
        let mut root: Value = serde_json::from_str(&lines[number][start..]).ok()?;

        let other = self.part_of(&mut root).clone();
        let part = self.part_of(&mut root);
        self.change(part, other);

        let line = format!("{}{root}", &lines[number][..start]);
        if lines.len() > 2 && self.below(4) == 0 {
            lines.insert(1 + self.below(lines.len()), line);
        } else {
            lines[number] = line;
        }
        Some(lines.join("\n"))
    }

    fn part_of<'v>(&mut self, value: &'v mut Value) -> &'v mut Value {
        let count = value.as_array().map(Vec::len).or(value.as_object().map(|members| members.len())).unwrap_or(0);
        if count == 0 || self.below(6) == 0 {
            return value;
        }
        let position = self.below(count);
        match value {
            Value::Array(items) => self.part_of(&mut items[position]),
            Value::Object(members) => self.part_of(members.values_mut().nth(position).unwrap()),
            _ => value,
        }
    }

    fn change(&mut self, value: &mut Value, other: Value) {
        let word = self.word();
        let plain =
            vec![json!(null), json!(true), json!(false), json!(self.below(300)), json!(""), json!([]), json!({})];
        let new = match self.below(3) {
            0 => self.pick(plain).unwrap(),
            1 => other,
            _ => self.word().into(),
        };

        match (value, self.below(5)) {
            (Value::Object(members), 0..3) => _ = members.insert(word, new),
            (Value::Object(members), 3) => members.retain(|_, _| self.below(3) > 0),
            (Value::Array(items), 0) => items.push(new),
            (Value::Array(items), 1..3) => items.extend(self.pick(items.clone())),
            (Value::Array(items), 3) => items.retain(|_| self.below(3) > 0),
            (Value::String(text), 0..2) => text.insert_str(text.floor_char_boundary(self.below(text.len() + 1)), &word),
            (Value::String(text), 2) => text.truncate(text.floor_char_boundary(self.below(text.len() + 1))),
            (Value::Number(number), 0..4) => *number = self.below(300).into(),
            (value, _) => *value = new,
        }
    }

    /// A dictionary's lines are JSON strings, but for those with `\x` in them.
    fn word(&mut self) -> String {
        let position = self.below(self.words.len());
        serde_json::from_str(self.words[position]).unwrap_or_else(|_| "\n\u{1b}\0".into())
    }

    fn pick<T>(&mut self, mut items: Vec<T>) -> Option<T> {
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len())))
    }

    fn below(&mut self, bound: usize) -> usize {
        self.random.write_u8(0);
        self.random.finish() as usize % bound
    }
}
