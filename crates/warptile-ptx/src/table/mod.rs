//! The instruction table. Its rows are the text files in `isa/`, read on first use.

mod notation;
mod rule;
mod template;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub(crate) use rule::{Gate, Rule, modifier_number};
pub(crate) use template::Template;

use crate::types::Type;
use crate::{IsaVersion, Opcode, RegisterType, Space, TargetSet};

macro_rules! families {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../../isa/", $name, ".isa")))),*]
    };
}

pub(crate) static TABLE: LazyLock<Table> = LazyLock::new(|| {
    notation::read(&families!(
        "integer" "float" "compare" "logic" "move" "load-store" "convert" "copy" "fabric"
        "texture" "control" "atomic" "synchronize" "mma" "wgmma" "tcgen05" "video" "special"
    ))
});

/// An instruction's name, a modifier with its dot, or an operand's name: an index of
/// [`Table::words`]. Zero is no word.
pub(crate) type Word = u16;

/// An instruction's name followed by its modifiers, padded with zeros.
pub(crate) type Words = [Word; 16];

/// One bit for each word. The table has fewer words than this has bits.
#[derive(Clone, Copy, Default)]
pub(crate) struct WordSet([u64; 16]);

impl WordSet {
    pub fn of<'a>(words: impl IntoIterator<Item = &'a Word>) -> WordSet {
        let mut set = WordSet::default();
        words.into_iter().for_each(|word| set.0[usize::from(word / 64)] |= 1 << (word % 64));
        set
    }

    pub fn includes(&self, other: &WordSet) -> bool {
        self.0.iter().zip(other.0).fold(0, |lacking, (own, other)| lacking | other & !own) == 0
    }

    pub fn has(&self, word: Word) -> bool {
        self.0[usize::from(word / 64)] >> (word % 64) & 1 != 0
    }
}

pub(crate) struct WordInfo {
    pub text: String,
    pub meaning: Meaning,
    /// Whether any operand's type, length or presence depends on this modifier.
    pub shapes_operands: bool,
    pub opcode: Option<Opcode>,
    /// Its rows, if it is an instruction's name.
    pub rows: Vec<usize>,
}

/// What a modifier names. Modifiers may be written in any order, except that those of one
/// meaning other than `Plain` keep their order among themselves.
#[derive(Clone, Copy)]
pub(crate) enum Meaning {
    Plain,
    Type(Type),
    Space(Space),
    Layout,
    Priority,
    Format,
    Operation,
}

impl Meaning {
    fn of(word: &str) -> Meaning {
        let Some(name) = word.strip_prefix('.') else { return Meaning::Plain };
        match name {
            "and" | "xor" | "popc" => Meaning::Operation,
            "row" | "col" => Meaning::Layout,
            "b8x16" | "b6x16_p32" | "b4x16_p64" => Meaning::Format,
            _ if name.starts_with("L2::evict") => Meaning::Priority,
            // The size of a tensor map, which may stand anywhere.
            "b1024" => Meaning::Plain,
            _ if name.starts_with("generic") => Meaning::Plain,
            _ => (Type::named(name).map(Meaning::Type))
                .or(Space::named(name).map(Meaning::Space))
                .unwrap_or(Meaning::Plain),
        }
    }

    pub fn is_ordered_with(self, other: Meaning) -> bool {
        !matches!(self, Meaning::Plain)
            && std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }
}

/// One operand shape of an instruction, with every choice of modifiers.
pub(crate) struct Row {
    pub index: usize,
    pub section: usize,
    /// The file and the line that it is written on.
    pub origin: (&'static str, usize),
    /// Each slot is a choice among runs of words. The first slot chooses the name.
    pub slots: Vec<Vec<Vec<Word>>>,
    /// Every word of the slots.
    pub vocabulary: WordSet,
    pub operands: Vec<Template>,
    pub rules: Vec<Rule>,
}

impl Row {
    pub fn knows(&self, word: Word) -> bool {
        self.vocabulary.has(word)
    }
}

/// A section of the ISA document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Section {
    /// Its number in ISA 9.4, such as `9.7.1`.
    pub number: &'static str,
    /// What it covers.
    pub title: &'static str,
}

/// A read-only register that the ISA declares, such as `%tid`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SpecialRegister {
    /// Its name, with the `%`.
    pub name: String,
    /// Its type, or that of each lane.
    pub ty: RegisterType,
    /// Whether it has the lanes `.x`, `.y`, `.z` and `.w`.
    pub is_vector: bool,
    /// Whether two reads by one thread may differ, as those of a clock do.
    pub is_varying: bool,
    /// The targets that have it.
    pub targets: TargetSet,
    /// The first version that has it, and no earlier than [`IsaVersion::OLDEST`].
    pub version: IsaVersion,
}

impl SpecialRegister {
    /// Every special register, in the order of their names.
    pub fn all() -> impl Iterator<Item = &'static SpecialRegister> {
        TABLE.specials.iter()
    }

    pub(crate) fn gate(&self) -> Gate {
        Gate { targets: self.targets, version: self.version }
    }
}

#[derive(Default)]
pub(crate) struct Table {
    pub words: Vec<WordInfo>,
    pub ids: FxHashMap<String, Word>,
    pub rows: Vec<Row>,
    pub repeatable: WordSet,
    pub sections: Vec<Section>,
    /// In the order of their names.
    pub specials: Vec<SpecialRegister>,
    pub directives: FxHashMap<String, Gate>,
}

impl Table {
    fn intern(&mut self, text: &str) -> Word {
        if let Some(word) = self.ids.get(text) {
            return *word;
        }
        let word = self.words.len() as Word;
        let meaning = Meaning::of(text);
        let shapes_operands =
            matches!(meaning, Meaning::Type(_) | Meaning::Space(_)) || rule::sets_variable(text);
        self.words.push(WordInfo {
            text: text.to_owned(),
            meaning,
            shapes_operands,
            opcode: None,
            rows: Vec::new(),
        });
        self.ids.insert(text.to_owned(), word);
        word
    }

    /// Also interns the name's dotted beginnings, so that [`Self::split`] knows when to stop.
    fn intern_opcode(&mut self, opcode: Opcode) -> Word {
        let name = opcode.name();
        name.match_indices('.').for_each(|(end, _)| _ = self.intern(&name[..end]));
        let word = self.intern(name);
        self.words[usize::from(word)].opcode = Some(opcode);
        word
    }

    pub fn is_name(&self, word: Word) -> bool {
        !self.words[usize::from(word)].rows.is_empty()
    }

    pub fn rows_of(&self, name: Word) -> impl Iterator<Item = &Row> + Clone {
        self.words[usize::from(name)].rows.iter().map(|row| &self.rows[*row])
    }

    fn place_of_special(&self, name: &str) -> Result<usize, usize> {
        self.specials.binary_search_by(|special| special.name.as_str().cmp(name))
    }

    pub fn special(&self, name: &str) -> Option<&SpecialRegister> {
        self.place_of_special(name).ok().map(|place| &self.specials[place])
    }

    pub fn text(&self, word: Word) -> &str {
        &self.words[usize::from(word)].text
    }

    pub fn meaning(&self, word: Word) -> Meaning {
        self.words[usize::from(word)].meaning
    }

    /// The form's words less those on which no operand depends.
    pub fn shaping(&self, form: &Words) -> Words {
        let mut kept = Words::default();
        let words = form.iter().filter(|word| self.words[usize::from(**word)].shapes_operands);
        kept.iter_mut().zip(words).for_each(|(place, word)| *place = *word);
        kept
    }

    /// The modifiers that are types, in order.
    pub fn types(&self, words: &Words) -> impl Iterator<Item = (Word, Type)> {
        words.iter().filter_map(|word| match self.meaning(*word) {
            Meaning::Type(ty) => Some((*word, ty)),
            _ => None,
        })
    }

    /// Splits an opcode as ptxas does: the longest name that starts it, then the modifiers.
    pub fn split<'a>(&self, opcode: &'a str) -> Option<(Word, &'a str)> {
        let ends = modifiers(opcode).scan(0, |end, part| {
            *end += part.len();
            Some(*end)
        });
        let names = ends.map_while(|end| Some((*self.ids.get(&opcode[..end])?, &opcode[end..])));
        names.filter(|(word, _)| self.is_name(*word)).last()
    }
}

/// Splits `.a.b` into `.a` and `.b`.
pub(crate) fn modifiers(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.bytes().skip(1).position(|byte| byte == b'.').map_or(text.len(), |n| n + 1);
        let (first, rest) = text.split_at(end);
        text = rest;
        (!first.is_empty()).then_some(first)
    })
}
