//! YAML that kubectl reads back unchanged, even after `${VAR}` substitution on its text.
//!
//! A string goes without quotes only if it is surely harmless, whatever YAML version the reader follows.

use serde_json::Value;

use super::steers_terminal;

/// Words that some reader takes for another type, in some letter case.
const KEYWORDS: [&str; 12] =
    ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];
/// Readers look only this far for the colon after a key.
const MAX_SIMPLE_KEY: usize = 1000;

pub fn documents(values: &[Value]) -> String {
    let mut out = String::new();
    for value in values {
        if !out.is_empty() {
            out += "---\n";
        }
        node(&mut out, value, 0);
    }
    out
}

/// Starts where the line stands, indents any further lines, and ends the last.
fn node(out: &mut String, value: &Value, indent: usize) {
    let margin = |index| " ".repeat(if index == 0 { 0 } else { indent });
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (index, (key, value)) in fields.iter().enumerate() {
                *out += &margin(index);
                field(out, key, value, indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                *out += &(margin(index) + "- ");
                node(out, item, indent + 2);
            }
        }
        Value::String(text) if fits_block(text) => {
            *out += if text.ends_with('\n') { "|\n" } else { "|-\n" };
            for line in text.lines() {
                *out += &format!("{:1$}{line}\n", "", if line.is_empty() { 0 } else { indent });
            }
        }
        Value::String(text) => *out += &(inline(text) + "\n"),
        other => *out += &format!("{other}\n"),
    }
}

fn field(out: &mut String, key: &str, value: &Value, indent: usize) {
    let key = inline(key);
    *out += &if key.len() > MAX_SIMPLE_KEY { format!("? {key}\n{:indent$}:", "") } else { key + ":" };
    let has_entries = match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => !items.is_empty(),
        _ => false,
    };
    *out += &if has_entries { format!("\n{:indent$}  ", "") } else { " ".to_owned() };
    node(out, value, indent + 2);
}

fn inline(text: &str) -> String {
    if is_plain(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\n' => quoted += "\\n",
            '\t' => quoted += "\\t",
            _ if needs_escape(character) => quoted += &format!("\\u{:04x}", u32::from(character)),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

fn is_plain(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -._/:=+@,()".contains(&byte))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !KEYWORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

fn fits_block(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && !text.contains("${")
        && text.split('\n').all(|line| !line.ends_with(' ') && !line.contains(needs_escape))
}

fn needs_escape(character: char) -> bool {
    steers_terminal(character) || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_layout_is_the_usual_one() {
        let value = json!({"a": [{"b": 1, "c": "x\n\ny\n"}, ["d", null]], "e": {}, "f": {"g": "p\nq"}});
        let printed = "a:\n  - b: 1\n    c: |\n      x\n\n      y\n  - - d\n    - null\ne: {}\nf:\n  g: |-\n    p\n    q\n";
        assert_eq!(documents(&[value, json!({"h": true})]), format!("{printed}---\nh: true\n"));
    }

    #[test]
    fn what_could_change_type_or_be_substituted_is_quoted() {
        for text in ["", "No", "010", "1_000", "1e3", "1:30", "2024-01-01", "~", "<<", "=", "a: b", "a${B}"] {
            assert_eq!(documents(&[json!({text: text})]), format!("\"{text}\": \"{text}\"\n"));
        }
        assert_eq!(documents(&[json!(["a\n${B}\n", "\u{1b}[2J"])]), "- \"a\\n${B}\\n\"\n- \"\\u001b[2J\"\n");
    }
}
