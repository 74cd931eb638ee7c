# The fixed vocabulary that every class name competes with. It is model-written.
#
# An entry is a list of synonyms. The first is embedded, and the others only find the entry. A name
# that several entries have finds them all.

# A mapping is a category, which finds every entry under it. A list holds things. A thing may have
# kinds, which exclude one another.
things:
  human:
    - person, people, human being, individual, pedestrian, someone, somebody, anyone:
        - man, men, guy, gentleman, male, adult
        - woman, women, lady, female, adult
        - small child, child, children, kid
  animal, creature:
    pet:
      - dog, puppy, pup, doggy, doggie, canine, hound:
          [labrador, poodle, bulldog, terrier, german shepherd, golden retriever, husky, beagle, pug,
          chihuahua, dachshund, collie]
      - cat, kitten, kitty, feline, house cat
      - rabbit, bunny, hare
      - hamster
      - guinea pig
    livestock, farm animal:
      - horse, pony, foal, stallion, mare
      - cow, cattle, bull, ox, oxen, calf, calves, bovine
      - sheep, lamb, ram, ewe
      - goat
      - pig, hog, piglet, boar
      - donkey, mule
      - camel
      - llama, alpaca
    wild animal, wildlife:
      - elephant
      - bear: ["brown bear, grizzly, grizzly bear", black bear, polar bear]
      - panda
      - zebra
      - giraffe
      - lion, lioness
      - tiger
      - leopard, jaguar
      - cheetah
      - wolf, wolves
      - fox
      - deer, stag, elk, reindeer
      - moose
      - antelope, gazelle, impala
      - bison, buffalo
      - rhinoceros, rhino
      - hippopotamus, hippo
      - monkey, ape, chimpanzee, baboon
      - gorilla
      - kangaroo
      - koala
      - squirrel, chipmunk
      - raccoon
      - hedgehog
      - otter
      - rat, rodent, mouse, mice
      - flying bat, bat
      - bird:
          [duck, "goose, geese", swan, "pigeon, dove", "seagull, gull", "crow, raven", sparrow,
          "parrot, macaw", owl, "eagle, hawk, falcon", penguin, flamingo, ostrich, peacock, pelican,
          "heron, stork, egret", hummingbird, "hen, chicken, rooster", turkey]
      - snake
      - lizard, gecko, iguana
      - turtle, tortoise
      - crocodile, alligator
      - frog, toad
      - snail
      - spider
    sea animal, marine animal:
      - fish, goldfish
      - shark
      - whale
      - dolphin
      - seal, sea lion
      - jellyfish
      - starfish
      - octopus
      - crab
      - lobster
    insect, bug:
      - butterfly, moth
      - bee, wasp, bumblebee
      - beetle
      - ladybug, ladybird
      - ant
      - housefly, fly, mosquito
      - dragonfly
      - grasshopper
      - caterpillar
  vehicle:
    - car, automobile, auto, motorcar:
        ["sedan, saloon", "suv, jeep", "taxi, cab, taxicab", "van, minivan", police car,
        "sports car, race car", convertible]
    - truck, lorry:
        ["pickup truck, pickup", "fire truck, fire engine", semi truck, garbage truck, food truck,
        delivery truck]
    - bus, coach, autobus: [city bus, school bus, double-decker bus, tour bus]
    - bicycle, bike, cycle, pushbike, mountain bike
    - motorcycle, motorbike, dirt bike, scooter, moped
    - train, locomotive, railcar: [passenger train, freight train, steam train, subway train, "tram, streetcar"]
    - airplane, aeroplane, plane, aircraft, jet: ["airliner, passenger plane", fighter jet, propeller plane]
    - helicopter, chopper, aircraft
    - boat, vessel, watercraft:
        ["sailboat, yacht", "ship, ferry", "motorboat, speedboat", "canoe, kayak, rowboat", fishing boat]
    - ambulance
    - tractor
    - excavator, digger, bulldozer
    - forklift
    - military tank, tank
    - trailer
    - camper, caravan, rv, motorhome
    - carriage, wagon, cart
    - golf cart
    - kick scooter, scooter
    - quad bike, atv
    - snowmobile
    - jet ski
    - hot air balloon
    - rocket
    - drone
  street furniture:
    - traffic light, traffic signal, stoplight, traffic lamp
    - fire hydrant, hydrant, fireplug
    - stop sign, sign, traffic sign, road sign
    - street sign, sign, traffic sign, road sign
    - signboard, sign, billboard, shop sign
    - parking meter
    - bench, park bench
    - street lamp, streetlight, lamppost
    - pole, post, utility pole
    - traffic cone, cone
    - bollard
    - trash can, bin, garbage can, wastebasket, dustbin, trash bin, dumpster
    - mailbox, postbox
    - manhole, manhole cover
    - bus stop
    - phone booth
    - vending machine
    - fountain
    - statue, sculpture
    - flag
    - banner
    - fire extinguisher
    - security camera, surveillance camera
    - satellite dish
    - solar panel
    - wind turbine, windmill
  accessory:
    - backpack, rucksack, knapsack, bag
    - handbag, purse, shoulder bag, tote bag, bag
    - suitcase, luggage, baggage, briefcase
    - shopping bag, plastic bag, paper bag, bag
    - wallet
    - umbrella, parasol
    - necktie, tie, bow tie
    - hat, cap, beanie, baseball cap
    - helmet, hard hat
    - eyeglasses, glasses, spectacles
    - sunglasses, glasses
    - goggles
    - face mask, mask
    - wristwatch, watch
    - necklace, jewelry, jewellery
    - bracelet, wristband, jewelry, jewellery
    - earring, jewelry, jewellery
    - ring, jewelry, jewellery
    - crown
    - belt
    - scarf, scarves
    - glove, mitten
    - walking stick, cane, crutch
    - key
  clothing, clothes, garment:
    - shirt, t-shirt, blouse, jersey
    - sweater, hoodie, jumper
    - jacket, coat
    - suit
    - vest, life jacket
    - dress, gown
    - skirt
    - pants, trousers, jeans
    - shorts
    - swimsuit, bikini, wetsuit
    - apron
    - sock
    - shoe, sneaker, footwear
    - boot, footwear
    - sandal, slipper, flip-flop, footwear
  body part:
    - face, head
    - hair
    - hand
    - arm
    - leg
    - foot, feet
    - eye
    - ear
    - nose
    - mouth
    - tail
    - wing
  sports equipment:
    - frisbee, flying disc
    - skis, ski
    - ski pole
    - snowboard
    - sled, sledge, sleigh
    - sports ball, ball:
        ["soccer ball, football", tennis ball, baseball, basketball, volleyball, golf ball,
        "rugby ball, american football, football"]
    - kite
    - parachute, paraglider
    - baseball bat, bat
    - baseball glove, mitt, baseball mitt
    - skateboard, longboard
    - surfboard, paddleboard
    - tennis racket, racket, racquet, tennis racquet
    - golf club
    - hockey stick
    - paddle, oar
    - fishing rod
    - net, goal
    - basketball hoop, hoop
    - roller skate, ice skate, skate
    - dumbbell, barbell
    - treadmill
    - saddle
    - tent
    - life buoy, buoy
    - trophy, medal
    - swing
    - playground slide, slide
  kitchenware:
    - bottle: [water bottle, wine bottle, beer bottle]
    - wine glass, wineglass, goblet, glass
    - cup, mug, coffee cup, coffee mug, teacup, drinking glass, glass, tumbler
    - fork, cutlery, utensil, silverware
    - knife, knives, cutlery, utensil, silverware
    - spoon, ladle, cutlery, utensil, silverware
    - chopsticks, chopstick
    - spatula, utensil
    - whisk, utensil
    - tongs, utensil
    - bowl
    - plate, dish, saucer, platter
    - tray
    - frying pan, pan, skillet, wok
    - cooking pot, pot, saucepan
    - kettle
    - teapot
    - pitcher, jug, carafe
    - jar
    - tin can, can, soda can
    - thermos, flask
    - salt shaker, pepper shaker
    - cutting board, chopping board
    - drinking straw, straw
    - napkin, tissue
    - paper towel
    - food container, lunch box
  food:
    fruit:
      - banana
      - apple
      - orange fruit, orange, tangerine, mandarin, clementine
      - lemon
      - lime
      - pear
      - peach, apricot, nectarine
      - plum
      - grape
      - strawberry
      - blueberry, raspberry, berry
      - cherry
      - pineapple
      - watermelon, melon
      - mango
      - kiwi fruit, kiwi
      - coconut
      - avocado
    vegetable, veggie:
      - broccoli
      - carrot
      - tomato
      - potato
      - onion
      - garlic
      - cucumber, zucchini, pickle
      - bell pepper, pepper, chili pepper
      - lettuce, cabbage, spinach
      - cauliflower
      - corn, maize
      - pumpkin, squash
      - eggplant, aubergine
      - mushroom
      - bean, pea
      - asparagus
    dessert:
      - donut, doughnut
      - cake, birthday cake, wedding cake, cupcake, cheesecake
      - muffin
      - pie, tart
      - cookie, biscuit
      - ice cream
      - chocolate
      - candy, sweet, lollipop
      - pastry, croissant
      - pancake
      - waffle
    meal:
      - sandwich, sub, panini: ["hamburger, burger, cheeseburger", submarine sandwich, club sandwich]
      - hot dog
      - pizza, pizza slice
      - bread, loaf, loaves, toast, bun, baguette
      - bagel, pretzel
      - french fries, fries, chips
      - egg
      - cheese
      - meat, steak, bacon, ham
      - roast chicken, fried chicken, chicken
      - sausage
      - shrimp, prawn
      - sushi
      - rice
      - pasta, noodle, spaghetti
      - salad
      - soup
      - taco, burrito
      - dumpling
      - popcorn
      - nut, peanut
  furniture:
    - chair, seat: [dining chair, armchair, office chair, "folding chair, deck chair", "stool, bar stool"]
    - couch, sofa, settee, loveseat
    - bed, mattress, bunk bed
    - crib, cot
    - dining table, table, dinner table, kitchen table
    - coffee table, table
    - desk, table
    - nightstand, side table, bedside table
    - cabinet, cupboard
    - dresser, chest of drawers, drawer
    - wardrobe, closet
    - shelf, shelves, bookshelf, bookcase
    - ottoman, footstool
    - podium, lectern
  electronics, electronic device:
    - television, tv, tv monitor, monitor, screen, computer monitor, telly, display, television set
    - laptop, notebook computer, computer
    - desktop computer, computer, pc
    - tablet computer, tablet, ipad
    - computer mouse, mouse, mice
    - computer keyboard, keyboard
    - remote control, remote, tv remote, game controller, controller, wii remote
    - cell phone, phone, mobile phone, mobile, smartphone, iphone
    - landline telephone, telephone, phone
    - camera, video camera, webcam
    - tripod
    - headphones, headset, earphones
    - loudspeaker, speaker
    - microphone, mic
    - radio, stereo
    - printer
    - projector
    - game console
    - router, modem
    - calculator
    - cable, wire, cord, charger
    - battery
    - circuit board
    - robot
  appliance:
    - microwave, microwave oven
    - oven, stove, cooker, stovetop
    - toaster
    - refrigerator, fridge, freezer
    - dishwasher
    - washing machine, washer, clothes dryer
    - coffee maker, coffee machine
    - blender, mixer
    - barbecue grill, grill, barbecue
    - hair dryer, hair drier, blow dryer
    - vacuum cleaner, vacuum
    - clothes iron, iron
    - sewing machine
    - electric fan, fan, ceiling fan
    - air conditioner
    - radiator, heater
    - cash register
  fixture:
    - toilet, lavatory, toilet bowl, wc
    - urinal
    - sink, basin, washbasin
    - faucet, tap
    - bathtub, bath, tub
    - shower, shower head
    - mirror
    - door, gate
    - door handle, doorknob, handle
    - window
    - curtain, blinds
    - fireplace
    - staircase, stairs, steps
    - lamp, light, desk lamp, floor lamp
    - ceiling light, chandelier, light, light bulb
    - lantern
    - light switch, switch
    - power outlet, outlet, socket
    - pipe
  household item:
    - book, textbook, novel
    - magazine, newspaper
    - notebook, notepad
    - sheet of paper, paper, document, menu
    - envelope
    - card, business card, credit card, playing card
    - banknote, money, cash
    - coin, money
    - pen, pencil, marker, crayon
    - scissors, shears
    - stapler
    - ruler
    - adhesive tape, tape
    - clock, wall clock, alarm clock
    - vase, flower vase
    - flowerpot, planter, pot
    - candle, candlestick
    - picture frame, picture, painting, frame, photo, artwork
    - poster
    - whiteboard, blackboard, chalkboard
    - calendar
    - map
    - globe
    - pillow, cushion
    - blanket, quilt, duvet
    - towel
    - rug, mat, carpet
    - tablecloth, placemat
    - toilet paper
    - toothbrush
    - toothpaste
    - soap, soap dispenser
    - hairbrush, comb, brush
    - razor
    - lipstick, cosmetics, makeup
    - pill, medicine
    - syringe
    - cigarette, cigar
    - lighter
    - flashlight, torch
    - box, cardboard box, carton, package, parcel
    - gift, present
    - crate, pallet
    - basket
    - bucket, pail
    - barrel, keg
    - cooler
    - clothes hanger, hanger
    - broom, mop
    - sponge
    - cage, birdcage
    - aquarium, fish tank
    - padlock, lock
    - bell
    - binoculars
    - telescope
    - stroller, pram, pushchair
    - wheelchair
    - shopping cart, trolley, cart
    - christmas tree
    - ornament, decoration
  toy:
    - teddy bear, teddy, stuffed animal, plush toy, stuffed toy, plushie
    - doll, figurine, action figure
    - mannequin
    - toy car
    - toy block, lego
    - rubber duck
    - balloon
    - dice, die
    - chess piece, chessboard
    - snowman
  tool:
    - hammer
    - screwdriver
    - wrench, spanner
    - pliers
    - power drill, drill
    - saw, chainsaw
    - axe
    - shovel, spade
    - rake
    - paintbrush, brush
    - ladder
    - wheelbarrow
    - lawn mower
    - garden hose, hose
    - watering can
    - rope, leash
    - chain
    - screw, bolt, nail
    - construction crane, crane
  weapon:
    - gun, pistol, handgun, rifle, firearm
    - sword
    - cannon
  musical instrument, instrument:
    - guitar, ukulele
    - piano
    - violin, cello
    - drum
    - trumpet, trombone
    - saxophone
    - flute, clarinet
    - accordion
    - harp
  plant:
    - potted plant, houseplant, pot plant, indoor plant
    - flower, blossom, bouquet: [rose, tulip, sunflower, daisy, dahlia, orchid, lily]
    - tree: [palm tree, "pine tree, conifer", deciduous tree]
    - bush, shrub, hedge
    - cactus, cacti
    - leaf, leaves
    - log, tree trunk, stump
  structure:
    - building, house, skyscraper, barn, hut, shed
    - church, cathedral, building
    - temple, pagoda, building
    - castle, palace, building
    - tower, clock tower, lighthouse
    - bridge
    - chimney
    - balcony
    - awning, canopy
    - column, pillar
    - fence, railing, barrier
    - pier, dock
    - swimming pool, pool
    - tombstone, gravestone
  vehicle part:
    - wheel, tire, tyre
    - steering wheel
    - license plate, number plate
    - headlight, taillight
    - windshield, windscreen
    - side mirror, rearview mirror
    - engine
    - propeller
    - handlebar
    - sail
  natural object:
    - rock, stone, boulder
    - seashell, shell
    - feather
    - nest
    - hay bale, hay
    - bone, skull
    - sun
    - moon
    - fire, flame

# They compete like things, and can be named too.
backgrounds:
  [sky, cloud, grass, lawn, field, dirt, mud, sand, beach, gravel, snow, ice, water, "sea, ocean",
  wave, river, lake, mountain, hill, forest, foliage, garden, desert, "road, street", "sidewalk, pavement",
  crosswalk, parking lot, railroad track, runway, platform, tennis court, baseball field, ski slope,
  skate park, stadium, stage, city, market, shop, restaurant, kitchen, bathroom, bedroom, living room,
  office, room, wall, brick wall, floor, tile, ceiling, roof, "countertop, counter", wood, metal,
  plastic, concrete, fabric, fur, skin, shadow, reflection, smoke, fog, darkness, glare, "text, letter",
  number, logo, graffiti, pattern, texture, clutter, blur, background]

# These compete with every name, so that a meaningless one finds nothing. They cannot be named.
distractors: [thing, object, something, nothing, stuff, item, image, unknown, xqzv, hjkl wrtp, lorem ipsum]

# Names that overlap with a thing's kinds, and so must not compete with them.
roles:
  person:
    [boy, girl, baby, infant, toddler, player, athlete,
    runner, skier, snowboarder, surfer, skateboarder, skater, cyclist, biker,
    motorcyclist, rider, jockey, swimmer, batter, catcher, umpire, referee, goalkeeper, spectator,
    passenger, driver, pilot, worker, farmer, fisherman, chef, cook, waiter, vendor, customer, tourist,
    hiker, student, teacher, teenager, doctor, nurse, patient, soldier, officer, policeman, police,
    guard, firefighter, fireman, astronaut, musician, singer, dancer, photographer, bride, groom,
    businessman, mother, father, grandmother, grandfather, clown]
