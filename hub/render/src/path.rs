//! Paths into an object, such as `spec.rules[0].name`.

use serde_json::{Map, Value};

const MAX_INDEX: usize = 10_000;
const MAX_STEPS: usize = 32;

/// Starts with a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Path(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut steps = Vec::new();
        let mut push = |step| {
            steps.push(step);
            if steps.len() > MAX_STEPS { Err(format!("the path has over {MAX_STEPS} steps")) } else { Ok(()) }
        };
        if text.starts_with('[') {
            return Err("the path must start with a key".into());
        }
        for segment in text.split('.') {
            if segment.is_empty() {
                return Err("the path has an empty segment".into());
            }
            let (key, mut indices) = segment.split_at(segment.find('[').unwrap_or(segment.len()));
            if !key.is_empty() {
                push(Step::Key(key.to_owned()))?;
            }
            while !indices.is_empty() {
                let (index, rest) = indices
                    .strip_prefix('[')
                    .and_then(|rest| rest.split_once(']'))
                    .and_then(|(index, rest)| Some((index.parse().ok().filter(|&n| n <= MAX_INDEX)?, rest)))
                    .ok_or_else(|| format!("an index must be a number from [0] to [{MAX_INDEX}]"))?;
                push(Step::Index(index))?;
                indices = rest;
            }
        }
        Ok(Self(steps))
    }

    pub fn of_keys(keys: &[&str]) -> Self {
        Self(keys.iter().map(|&key| Step::Key(key.to_owned())).collect())
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// The most list items and map entries that following the path can create.
    pub fn reach(&self) -> usize {
        self.0.iter().map(|step| if let Step::Index(index) = step { index + 1 } else { 1 }).sum()
    }

    /// A top-level field is replaced. Deeper, a map set on a map is merged into it by one level.
    pub fn set(&self, object: &mut Value, value: Value) -> Result<(), String> {
        match (self.follow(object)?, value) {
            (Value::Object(old), Value::Object(new)) if self.0.len() > 1 => old.extend(new),
            (place, value) => *place = value,
        }
        Ok(())
    }

    /// The map at the path, which is created if it is missing.
    pub fn map<'a>(&self, object: &'a mut Value) -> Result<&'a mut Map<String, Value>, String> {
        as_map(self.follow(object)?).ok_or_else(|| self.clash(self.0.len(), "map"))
    }

    /// Creates missing maps and lists on the way, and pads lists with null.
    fn follow<'a>(&self, mut node: &'a mut Value) -> Result<&'a mut Value, String> {
        for (depth, step) in self.0.iter().enumerate() {
            node = match step {
                Step::Key(key) => {
                    as_map(node).ok_or_else(|| self.clash(depth, "map"))?.entry(key).or_insert(Value::Null)
                }
                Step::Index(index) => {
                    let list = as_list(node).ok_or_else(|| self.clash(depth, "list"))?;
                    list.resize(list.len().max(index + 1), Value::Null);
                    &mut list[*index]
                }
            };
        }
        Ok(node)
    }

    fn clash(&self, depth: usize, wanted: &str) -> String {
        let print = |step: &Step| match step {
            Step::Key(key) => format!(".{key}"),
            Step::Index(index) => format!("[{index}]"),
        };
        let prefix: String = self.0.iter().take(depth).map(print).collect();
        let prefix: String = prefix.chars().skip(1).take(200).collect();
        format!("{prefix:?} is already set to something other than a {wanted}")
    }
}

fn as_map(node: &mut Value) -> Option<&mut Map<String, Value>> {
    if node.is_null() {
        *node = Map::new().into();
    }
    node.as_object_mut()
}

fn as_list(node: &mut Value) -> Option<&mut Vec<Value>> {
    if node.is_null() {
        *node = Value::Array(Vec::new());
    }
    node.as_array_mut()
}

#[cfg(test)]
mod tests;
