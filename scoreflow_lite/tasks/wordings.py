"""The starter set's sentences. Each kind has 24; a wording's place in its list decides its split."""

SPLIT_OF_PLACE = (
    ("train", "test", "train", "validation", "train", "test") * 2
    + ("train", "test", "validation", "train")
    + ("test",) * 8
)

# The answer is a * b.
ARITHMETIC = (
    "A depot has {a} pallets with {b} bricks each. How many bricks are there?",
    "A hall has {a} rows of {b} seats. How many seats does it have?",
    "Multiply {a} by {b}.",
    "A farm packs {a} trays of {b} eggs. How many eggs are there in total?",
    "{name} buys {a} tickets at {b} dollars each. What is the total cost?",
    "Take the product of {a} and {b}. What do you get?",
    "A printer makes {b} pages a minute for {a} minutes. How many pages is that in all?",
    "A ship carries {a} crates of {b} kg each. What is the total weight in kg?",
    "What is {a} times {b}?",
    "Work out {a} multiplied by {b}.",
    "A library has {a} shelves with {b} books on each. How many books does it own?",
    "{name} runs {a} laps of {b} metres each. How many metres is that altogether?",
    "An orchard has {a} rows with {b} apple trees per row. Find the total number of trees.",
    "Calculate {a} x {b}.",
    "A club has {a} members who each give {b} euros. How much money is raised?",
    "{name} pours {a} buckets of {b} litres each into an empty tank. How many litres are in it now?",
    "A factory fills {a} boxes with {b} screws per box. How many screws does it use?",
    "A train has {b} wagons, each loaded with {a} sacks. How many sacks does it carry?",
    "Find the product {a} * {b}.",
    "A baker sells {b} loaves a day for {a} days. How many loaves are sold?",
    "A field is {a} metres long and {b} metres wide. What is its area in square metres?",
    "{name} earns {b} pounds an hour and works {a} hours. How much does {name} earn?",
    "Each of {a} pupils gets {b} stickers. How many stickers are handed out?",
    "How much is {a} lots of {b}?",
)

# (a sentence, said of several people; the question). The answer is a number that the text states.
RECORDS = (
    ("{name} is {a} years old.", "How old is {name}?"),
    ("{name} lives at number {a}.", "What is {name}'s house number?"),
    ("{name} sold {a} pies.", "How many pies did {name} sell?"),
    ("{name} has {a} stamps.", "How many stamps does {name} have?"),
    ("{name} scored {a} points.", "What was {name}'s score?"),
    ("{name} read {a} pages.", "How many pages did {name} read?"),
    ("{name} waited {a} minutes.", "For how many minutes did {name} wait?"),
    ("{name} paid {a} dollars.", "How much did {name} pay?"),
    ("{name} wears shirt number {a}.", "Which number does {name} wear?"),
    ("{name} sleeps in room {a}.", "In which room does {name} sleep?"),
    ("{name} picked {a} plums.", "Give the number of plums that {name} picked."),
    ("{name} cycled {a} miles.", "How far did {name} cycle?"),
    ("{name} weighs {a} kg.", "What does {name} weigh?"),
    ("{name} planted {a} tulips.", "State how many tulips {name} planted."),
    ("{name} caught {a} fish.", "How many fish were caught by {name}?"),
    ("{name} saved {a} coins.", "How many coins did {name} save?"),
    ("{name} works on floor {a}.", "On which floor does {name} work?"),
    ("{name} baked {a} rolls.", "How many rolls did {name} bake?"),
    ("{name} owns {a} sheep.", "What is the number of sheep that {name} owns?"),
    ("{name} sits in seat {a}.", "Which seat is {name} in?"),
    ("{name} swam {a} lengths.", "How many lengths did {name} swim?"),
    ("{name} takes bus {a}.", "Which bus does {name} take?"),
    ("{name} wrote {a} letters.", "Tell me how many letters {name} wrote."),
    ("{name} found {a} shells.", "How many shells did {name} find?"),
)

# The answer needs a fact that the text does not give, such as a spider's eight legs.
# The larger share is n more than the smaller, or n times as much. The answer is the smaller.
SHARES = (
    ("more", "Two numbers add up to {total} and differ by {n}. What is the smaller one?"),
    ("times", "A tree is {n} times as tall as a bush, and their heights add up to {total} feet. How tall is the bush?"),
    (
        "times",
        "{name} has {n} times as many books as a friend. Together they have {total}. How many does the friend have?",
    ),
    ("more", "A class of {total} has {n} more girls than boys. How many boys are there?"),
    (
        "more",
        "A bat and a ball cost {total} dollars together. The bat costs {n} dollars more than the ball. "
        "What does the ball cost?",
    ),
    ("more", "The sum of two numbers is {total}, and their difference is {n}. Find the smaller number."),
    ("times", "One number is {n} times another, and their sum is {total}. What is the smaller number?"),
    (
        "times",
        "A farm has {total} animals, all hens or goats, with {n} times as many hens as goats. "
        "How many goats are there?",
    ),
    ("more", "{name} has {n} more stamps than a cousin. Together they have {total}. How many does the cousin have?"),
    (
        "times",
        "A pen costs {n} times as much as a pencil, and both together cost {total} cents. What does the pencil cost?",
    ),
    (
        "times",
        "A rope of {total} m is cut in two, so that one piece is {n} times as long as the other. "
        "How long is the short piece?",
    ),
    (
        "more",
        "Two teams scored {total} goals between them, and one won by {n}. How many goals did the losing team score?",
    ),
    ("more", "{name} is {n} years older than a sister, and their ages add up to {total}. How old is the sister?"),
    (
        "times",
        "Two jars hold {total} marbles in all. The big jar holds {n} times as many as the small one. "
        "How many are in the small jar?",
    ),
    ("times", "Split {total} into two parts, so that one part is {n} times the other. What is the smaller part?"),
    (
        "times",
        "A dog weighs {n} times as much as a cat, and the two weigh {total} kg together. What does the cat weigh?",
    ),
    (
        "more",
        "Two shelves hold {total} cups. The top shelf holds {n} more than the bottom shelf. "
        "How many are on the bottom shelf?",
    ),
    (
        "times",
        "{name} walked {total} km in two days, {n} times as far on Sunday as on Saturday. How far was it on Saturday?",
    ),
    (
        "more",
        "A board of {total} cm is sawn into two pieces, one {n} cm longer than the other. "
        "How long is the shorter piece?",
    ),
    (
        "times",
        "A bag has {total} beads, red or blue. There are {n} times as many red ones as blue ones. How many are blue?",
    ),
    ("more", "One number is {n} larger than another, and together they make {total}. What is the smaller of the two?"),
    (
        "times",
        "Two friends share {total} euros, and one gets {n} times as much as the other. How much is the smaller share?",
    ),
    (
        "more",
        "{name} read {total} pages in two evenings, {n} more on the second than on the first. "
        "How many were read on the first?",
    ),
    (
        "more",
        "A meal and a drink cost {total} pounds, and the meal costs {n} pounds more than the drink. "
        "What is the price of the drink?",
    ),
)

LETTERS = (
    ("reverse", 'Spell "{word}" backwards.'),
    ("reverse", 'Write the string "{word}" in reverse order.'),
    ("length", 'How many letters are in "{word}"?'),
    ("length", 'Give the number of characters in "{word}".'),
    ("reverse", 'Reverse the letters of "{word}".'),
    ("length", 'How long is the string "{word}", in letters?'),
    ("length", 'What is the length of the word "{word}"?'),
    ("reverse", 'What is "{word}" when it is read from right to left?'),
    ("count", 'How many times does the letter "{letter}" occur in "{word}"?'),
    ("reverse", 'Turn "{word}" back to front.'),
    ("reverse", '{name} reverses the text "{word}". What is the result?'),
    ("count", 'How often does "{letter}" appear in the word "{word}"?'),
    ("length", 'Count the characters of "{word}".'),
    ("length", 'The password is "{word}". How many characters does it have?'),
    ("count", 'Find the number of "{letter}" letters in "{word}".'),
    ("count", 'Count each "{letter}" in the text "{word}".'),
    ("reverse", 'Give the reverse of the word "{word}".'),
    ("length", 'How many characters make up "{word}"?'),
    ("reverse", 'Flip the order of the letters in "{word}".'),
    ("count", 'In "{word}", how many of the letters are "{letter}"?'),
    ("length", '{name} types "{word}". How many letters is that?'),
    ("reverse", 'Write "{word}" from its last letter to its first.'),
    ("count", 'Give the count of "{letter}" in the string "{word}".'),
    ("length", 'State the length of the text "{word}".'),
)

# (a sentence, said of several people; the question; the field that answers it)
READING = (
    ("{name} is a {job} in {city}.", "In which city does {name} work?", "city"),
    ("{name} moved to {city} with a {pet}.", "Which city did {name} move to?", "city"),
    ("{name} has a {colour} {pet}.", "Who has the {pet}?", "name"),
    ("{name}, a {job}, drives a {colour} van.", "What colour is {name}'s van?", "colour"),
    ("{name} from {city} works as a {job}.", "What is {name}'s job?", "job"),
    ("{name} the {job} keeps a {pet}.", "Which animal does {name} keep?", "pet"),
    ("{name} painted a {colour} door in {city}.", "What colour is the door in {city}?", "colour"),
    ("{name} was born in {city} and became a {job}.", "Who became a {job}?", "name"),
    ("In {city}, {name} adopted a {pet}.", "What did {name} adopt?", "pet"),
    ("{name} flew to {city} to meet a {job}.", "Who flew to {city}?", "name"),
    ("The {job} in {city} is called {name}.", "What is the name of the {job}?", "name"),
    ("{name} bought a {colour} hat in {city}.", "Where did {name} buy a hat?", "city"),
    ("{name} studied in {city} and owns a {pet}.", "Where did {name} study?", "city"),
    ("{name} trained as a {job} and likes {colour}.", "Which colour does {name} like?", "colour"),
    ("{name} saw a {pet} in {city}.", "In which city was the {pet} seen?", "city"),
    ("A {job} gave {name} a {pet}.", "Which pet was {name} given?", "pet"),
    ("{name} wears a {colour} coat and is a {job}.", "What does {name} do for a living?", "job"),
    ("{name} lives in {city} with a {colour} {pet}.", "Where does {name} live?", "city"),
    ("{name} hired a {job} in {city}.", "Who hired a {job}?", "name"),
    ("{name} rides a {colour} bike around {city}.", "What colour is {name}'s bike?", "colour"),
    ("{name} left {city} to become a {job}.", "Which city did {name} leave?", "city"),
    ("{name} feeds a {pet} in {city}.", "Which animal does {name} feed?", "pet"),
    ("{name} married a {job} from {city}.", "Who married the {job}?", "name"),
    ("{name} drew a {colour} {pet}.", "Which animal did {name} draw?", "pet"),
)

FUNCTIONS = (
    "Write a function `{call}` that returns {goal}.",
    "I need a Python function `{call}`. It should give back {goal}.",
    "Implement `{call}`, which takes a list of integers and returns {goal}.",
    "Create a function `{call}` whose result is {goal}.",
    "Define `{call}` in Python. Its result is {goal}.",
    "Given a list of whole numbers, `{call}` must return {goal}. Write it.",
    "The function `{call}` should return {goal}. Write its code.",
    "Please code `{call}`, returning {goal}.",
    "Write Python code for `{call}`: it computes {goal}.",
    "{name} wants a function `{call}` that finds {goal}. Provide it.",
    "Complete this task: `{call}` has to return {goal}.",
    "Produce a definition of `{call}` that evaluates to {goal}.",
    "For a list of integers, return {goal}. Call the function `{call}`.",
    "Build a helper named `{call}` to calculate {goal}.",
    "Program `{call}` so that it returns {goal}.",
    "Give me a function `{call}` for {goal}.",
    "Your job is to write `{call}`. It returns {goal}.",
    "Write `{call}`, a Python function that gives {goal}.",
    "Could you write `{call}`? I want it to return {goal}.",
    "Supply the code of `{call}`, which works out {goal}.",
    "A function `{call}` is needed. It takes a list and returns {goal}.",
    "Make `{call}` return {goal}.",
    "Show a Python definition of `{call}` that produces {goal}.",
    "{name} is missing a function `{call}`, which should return {goal}. Write it.",
)

# The answer is x, where a * x + b = c.
PUZZLES = (
    "{name} thinks of a number, multiplies it by {a} and adds {b}. The result is {c}. What is the number?",
    "A number is multiplied by {a}, and then {b} is added, which gives {c}. Find the number.",
    "A taxi charges {b} dollars plus {a} dollars a mile. A ride costs {c} dollars. How many miles was it?",
    "If {a} times a number plus {b} equals {c}, what is the number?",
    "{name} buys {a} equal pens and a book for {b} dollars, and pays {c} dollars. What does one pen cost?",
    "A gym costs {b} euros to join and {a} euros a visit. {name} has paid {c} euros. How many visits was that?",
    "Solve {a}x + {b} = {c} for x.",
    "Which value of n makes {a}n + {b} equal to {c}?",
    "A plant is {b} cm tall and grows {a} cm a week. After how many weeks is it {c} cm tall?",
    "{name} has {b} coins and saves {a} more each day. After how many days does {name} have {c} coins?",
    "{a} equal boxes and a {b} kg bag weigh {c} kg together. How many kg does one box weigh?",
    "A tank holds {b} litres and gains {a} litres a minute. After how many minutes does it hold {c} litres?",
    "{b} more than {a} times a number is {c}. What is that number?",
    "I multiply my secret number by {a}, add {b} and get {c}. What is my secret number?",
    "{name} has {c} sweets, keeps {b}, and shares the rest equally among {a} friends. How many does each get?",
    "Find y if {a}y + {b} = {c}.",
    "A plumber asks {b} pounds to come and {a} pounds an hour. The bill is {c} pounds. How many hours did it take?",
    "{name} fills {a} bags with the same number of apples, and {b} of the {c} apples are left. How many are in a bag?",
    "What number, when multiplied by {a} and increased by {b}, becomes {c}?",
    "A game gives {b} points for starting and {a} for each level. {name} has {c} points. How many levels is that?",
    "Hiring a boat costs {b} dollars plus {a} dollars an hour. For {c} dollars, how many hours can you have it?",
    "The equation {a}t + {b} = {c} has one solution. What is t?",
    "{a} equal tickets and a fee of {b} euros come to {c} euros. What is the price of a ticket?",
    "A rope of {c} metres is cut into {a} equal pieces and one piece of {b} metres. How long is each equal piece?",
)

# The answer is the one word that is of that kind.
CATEGORIES = (
    "Which of these is a {kind}: {words}?",
    "One of {words} is a {kind}. Which one?",
    "Here are some words: {words}. Which one names a {kind}?",
    "Name the {kind} in this list: {words}.",
    "Pick the {kind} from these: {words}.",
    "Among {words}, which is a {kind}?",
    "{name} lists {words}. Which of them is a {kind}?",
    "Choose the word that is a {kind}: {words}.",
    "Find the {kind} among {words}.",
    "The cards show {words}. Which card shows a {kind}?",
    "Of the words {words}, which stands for a {kind}?",
    "Select the {kind}: {words}.",
    "Only one of these is a {kind}: {words}. Name it.",
    "Look at {words}. What is the {kind} here?",
    "A quiz offers {words}, and asks for the {kind}. What is the answer?",
    "Tell me which is a {kind}: {words}.",
    "{name} must circle the {kind} in the row {words}. Which word is it?",
    "Which item is a {kind}? The items are {words}.",
    "Identify the {kind} out of {words}.",
    "From {words}, give the one that is a {kind}.",
    "There is a {kind} among these: {words}. Which is it?",
    "Say which of {words} belongs to the group '{kind}'.",
    "What is the only {kind} in the set {words}?",
    "{name} drew these: {words}. Which drawing is of a {kind}?",
)
