//! Takes what the hub finds out about itself.

use keyfleet_proto::v1::ResourceRef;

use crate::state::Fleet;

impl Fleet {
    /// `None` once the watch has listed again.
    pub fn set_stall(&mut self, kind: &str, message: Option<String>) {
        self.health.stalls.remove(kind);
        self.health.stalls.extend(message.map(|message| (kind.to_owned(), message)));
        self.changes += 1;
    }

    pub fn set_crashed(&mut self, key: &ResourceRef, has_crashed: bool) {
        self.health.crashed.remove(key);
        self.health.crashed.extend(has_crashed.then(|| key.clone()));
        self.changes += 1;
    }

    /// `None` for a record that is gone.
    pub fn set_record(&mut self, name: &str, resource: Option<ResourceRef>) {
        self.health.stored_records.remove(name);
        self.health.stored_records.extend(resource.map(|resource| (name.to_owned(), resource)));
    }
}
