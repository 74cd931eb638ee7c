# Model-written. A description says what a class looks like and names no other class.
outside_words: >-
  sky cloud sun moon fog snow ice water sea wave river lake beach sand rock mountain hill field grass
  meadow forest tree branch leaf bush hedge flower soil mud gravel road street pavement path railway
  bridge tunnel runway harbour building house tower roof wall brick fence gate pole wire lamp window
  door stairs floor ceiling carpet rug curtain blanket pillow towel shelf cabinet drawer counter desk
  mirror painting poster banner flag tent box basket barrel bucket bag paper cloth shirt jacket
  trousers shoe hat helmet glasses hair wheel engine pipe rope net cage toy candle fireplace fountain
  statue shadow smoke fire wood metal plastic glass tile straw plate tray bread salad crowd
person: a human being with a head, a face, two arms and two legs, wearing clothes
bicycle: a light vehicle with two thin spoked wheels, pedals, a saddle and handlebars
car: a road vehicle with four wheels, a shiny metal body, doors, windows and headlights
motorcycle: a road vehicle with two thick wheels, an engine, a saddle and handlebars
airplane: a flying vehicle with a long metal body, two wings, engines and a tail fin
bus: a long, tall road vehicle with big wheels and rows of windows for many passengers
train: a very long metal vehicle of linked carriages with rows of windows, running on rails
truck: a large road vehicle with a cab, big wheels and a cargo space behind
boat: a vehicle that floats on water, with a hull, a deck and often a mast or sail
traffic light: a street signal on a pole with red, amber and green lamps
fire hydrant: a short painted metal post on a pavement with valves for water
stop sign: a red octagonal street sign with white letters, on a pole
parking meter: a metal coin machine on a post at the side of a street
bench: a long outdoor seat of wood or metal, furniture with legs and a back
bird: a small animal with feathers, two wings, a beak and two thin legs
cat: a small furry pet animal with four legs, pointed ears, whiskers and a tail
dog: a furry pet animal with four legs, a snout, ears and a wagging tail
horse: a tall farm animal with four long legs, hooves, a mane and a tail
sheep: a farm animal with a thick woolly coat and four short legs, grazing
cow: a large farm animal with four legs, hooves, horns and a patched hide
elephant: a huge grey wild animal with a trunk, tusks, big ears and four thick legs
bear: a large heavy wild animal with thick dark fur, four legs and a snout
zebra: a wild animal with black and white stripes, four legs, hooves and a mane
giraffe: a very tall spotted wild animal with a long neck and four long legs
backpack: a fabric bag with two straps and zips, worn on the back
umbrella: a round fabric canopy on a stick, held overhead against rain or sun
handbag: a small leather or fabric bag with a handle, carried on the arm
tie: a narrow strip of patterned fabric, clothing knotted around a shirt collar
suitcase: a large rectangular travel bag with a handle, zips and small wheels
frisbee: a flat round plastic disc, thrown through the air for sport
skis: a pair of long narrow boards fixed to boots for sliding on snow
snowboard: a wide flat board with rounded ends, ridden standing for sliding on snow
sports ball: a round object that is kicked, hit or thrown in games
kite: a colourful fabric toy that flies in the wind on a string
baseball bat: a long smooth club of wood or metal, swung to hit in a game
baseball glove: a large padded leather mitt, worn on a hand to catch in a game
skateboard: a short flat board on four small wheels, ridden standing on the street
surfboard: a long smooth pointed board, ridden standing on ocean waves
tennis racket: an oval frame with strings and a handle, swung to hit in a game
bottle: a tall glass or plastic container for drinks, with a narrow neck and a label
wine glass: a clear drinking vessel on a thin stem with a round foot
cup: a small open container for drinks, often ceramic with a handle
fork: a metal eating utensil with a handle and several prongs
knife: a metal cutting utensil with a handle and a sharp blade
spoon: a metal eating utensil with a handle and a shallow oval scoop
bowl: a round deep open dish that holds food
banana: a long curved fruit with a yellow peel
apple: a round fruit with smooth red or green skin and a stalk
sandwich: food of two slices of bread with meat, cheese or salad between them
orange: a round citrus fruit with a bright dimpled peel
broccoli: a green vegetable with a thick stalk and a bushy head of florets
carrot: a long tapering root vegetable of a bright reddish yellow colour
hot dog: food of a long sausage in a soft bread roll with mustard
pizza: flat round baked food of dough topped with tomato and melted cheese
donut: sweet food of fried dough in a ring, glazed or sprinkled
cake: sweet baked food in layers, covered with icing or cream
chair: furniture with a seat, a back and four legs, for one to sit on
couch: long soft upholstered furniture with cushions, a back and armrests, for several to sit on
potted plant: green leaves and stems growing from soil in a container
bed: large flat soft furniture with a mattress, pillows and blankets, for sleeping
dining table: furniture with a wide flat wooden top on legs, set with dishes for meals
toilet: a white ceramic bathroom fixture with a seat, a lid and a water tank
tv: an electronic device with a flat rectangular screen that shows pictures
laptop: a thin folding electronic computer with a screen and keys
remote: a small slim handheld electronic controller covered in buttons
mouse: a small rounded electronic pointing device on a desk beside a computer
keyboard: a flat rectangular electronic device with rows of keys for typing
cell phone: a small flat handheld electronic device with a screen, for calls
microwave: a small box-shaped kitchen appliance with a glass door and buttons
oven: a large metal kitchen appliance with a door, knobs and burners, for baking
toaster: a small metal kitchen appliance with slots that brown slices of bread
sink: a ceramic or steel basin with a tap, a kitchen or bathroom fixture
refrigerator: a tall box-shaped kitchen appliance with doors, which keeps food cold
book: a rectangular stack of printed paper pages bound in a cover
clock: a round dial with numbers and hands that shows the time
vase: a decorative glass or ceramic container that holds cut flowers
scissors: a metal cutting tool with two crossed blades and two finger loops
teddy bear: a soft furry stuffed toy animal with round ears, arms and legs
hair drier: a handheld electric bathroom appliance with a nozzle that blows hot air
toothbrush: a small plastic stick with bristles at one end, used in a bathroom
